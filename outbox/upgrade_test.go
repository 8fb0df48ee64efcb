package outbox

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/transport"
)

// Commit d66ffaa wrote both stores, which were copied while it was sending. The keys are those
// with which it had made two charges.
func TestStoresOfTheFirstReleaseOpenWhole(t *testing.T) {
	t.Parallel()
	const years = 10 * 365 * 24 * time.Hour
	cfg := quick()
	cfg.Remember = years
	t.Run("SQLite", func(t *testing.T) {
		file, err := os.ReadFile("testdata/d66ffaa.db")
		must(t, err)
		path := filepath.Join(t.TempDir(), "outbox.db")
		must(t, os.WriteFile(path, file, 0o600))
		testOldStore(t, sqliteAt(t, path)(cfg), years, "c0448af1eda11de8eb3ebf4bfe8a6b46", "a213db2cc23f907ab4e01533fb3f63e4")
	})
	t.Run("Postgres", func(t *testing.T) {
		rows, err := os.ReadFile("testdata/d66ffaa.sql")
		must(t, err)
		open := newPostgres(t)
		must(t, open(cfg).db.exec(t.Context(), "DROP INDEX {schema}holdfast_outbox_in_line, {schema}holdfast_outbox_out;\n"+string(rows)))
		testOldStore(t, open(cfg), years, "d4debbe6ff9bbf87f5865298f8c1b202", "f51b739fca760133bd74a343b64b5db6")
	})
}

func testOldStore(t *testing.T, b *Box, keyLifetime time.Duration, usedKeys ...string) {
	v := startVendor(t)
	for _, key := range usedKeys {
		v.keys[key] = true
	}
	s := newSDKs(v.addr, func(cfg *transport.Config) {
		if cfg.Rules.KeyLifetime != nil {
			cfg.Rules.KeyLifetime = func(*http.Request) time.Duration { return keyLifetime }
		}
	})
	payments, texts := register(t, b, Kind[string]{Name: "payment", Send: s.pay}), register(t, b, Kind[string]{Name: "sms", Send: s.text})
	describe := func(messages ...[]Message[string]) (text string) {
		for _, m := range slices.Concat(messages...) {
			text += fmt.Sprintf("%s/%s; ", m.Args, m.Reason)
		}
		return text
	}
	testkit.Equal(t, "waiting", describe(all(t, payments.Waiting(t.Context())), all(t, texts.Waiting(t.Context()))),
		"answer lost/; resent/; in mid-send/; waiting \x00 é🙂/; expired/; ")
	testkit.Equal(t, "the ID of one that is done", enqueue(t, payments, "again", Key("done")), 1)
	testkit.Equal(t, "the ID of one that is set aside", enqueue(t, payments, "again", Key("refused")), 2)
	testkit.Equal(t, "the ID of one that waits", enqueue(t, texts, "again", Key("waiting")), 8)
	enqueue(t, texts, "new", InOrder("k"))

	// Skip the waits, and the time that River takes to rescue the one in mid-send.
	must(t, b.db.exec(t.Context(), "UPDATE {jobs} SET state = 'available', scheduled_at = {now} WHERE state <> 'pending' AND "+whereWaiting))
	// "forgotten" was charged, then resent and refused, and that release called it harmless.
	testkit.Equal(t, "set aside", describe(settle(t, payments), settle(t, texts)),
		"refused/refused; forgotten/in doubt; in doubt/in doubt; in mid-send/in doubt; expired/expired; imported/failed; ")
	_, err := payments.ResendAll(t.Context(), func(Message[string]) bool { return true })
	must(t, err)
	wantFate(t, payments, "")
	testkit.Equal(t, "effects", strings.Join(slices.Sorted(slices.Values(v.acted)), ", "), "new, refused, resent, waiting \x00 é🙂")
	v.want(t, 6, 4)
}
