package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/transport"
)

const number = "+447700900123"

type rig struct {
	*fake.Server
	t   *testing.T
	dir string
	log testkit.Log
}

func TestMain(m *testing.M) {
	os.Setenv("TWILIO_ACCOUNT_SID", "AC123")
	os.Setenv("TWILIO_AUTH_TOKEN", "token")
	m.Run()
}

func start(t *testing.T) *rig {
	r := &rig{Server: fake.Start(fake.Twilio), t: t, dir: t.TempDir()}
	t.Cleanup(r.Close)
	return r
}

func (r *rig) run(ctx context.Context, in io.Reader, args ...string) (string, error) {
	var out strings.Builder
	err := run(ctx, args, in, &out, r.log.Logger(), transport.WithBase(r.Base()))
	return out.String(), err
}

// send runs the program, and checks what it leaves behind.
func (r *rig) send(input string, waiting, aside int) {
	r.t.Helper()
	_, err := r.run(r.t.Context(), strings.NewReader(input), r.dir, "+1", number)
	if (err == nil) != (waiting+aside == 0) || (err != nil && !strings.Contains(err.Error(), fmt.Sprintf(" %d waiting, %d set aside", waiting, aside))) {
		r.t.Errorf("got %v, want %d waiting and %d set aside", err, waiting, aside)
	}
	if r.log.Count(number)+r.log.Count("AC123") > 0 {
		r.t.Errorf("it logged %s", r.log.String())
	}
}

// aside returns the reason, number and text of each alert that -list shows.
func (r *rig) aside() (ids, alerts []string) {
	out, err := r.run(r.t.Context(), nil, "-list", r.dir)
	testkit.Must(r.t, err)
	for line := range strings.Lines(out) {
		fields := strings.Split(line, "\t")
		ids, alerts = append(ids, fields[0]), append(alerts, strings.Join(fields[2:5], " "))
	}
	return ids, alerts
}

func (r *rig) delivered() (texts []string) {
	for _, request := range r.Effects() {
		if form, _ := url.ParseQuery(request.Body); request.Method == http.MethodPost {
			texts = append(texts, form.Get("Body"))
		}
	}
	return texts
}

func (r *rig) wantDelivered(want ...string) {
	r.t.Helper()
	if got := r.delivered(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		r.t.Errorf("Twilio sent %q, want %q", got, want)
	}
}

func TestProgram(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.send("one\r\n\nsame\nsame", 0, 0)
	r.send("caf\xe9", 0, 0)
	r.send(strings.Repeat("x", 1<<20)+"\nnext", 0, 1)
	testkit.Equal(t, "sent", fmt.Sprint(r.delivered()), "[one same same caf\ufffd next]")
}

func TestEachOutcome(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step           fake.Step
		waiting, aside int
		delivered      []string // after a second run
	}{
		"answer cut off":   {fake.CutBody, 0, 0, []string{"a", "b"}},
		"reset after send": {fake.Processed(fake.Reset), 0, 1, []string{"a", "b"}},
		"502":              {fake.BadGateway, 0, 1, []string{"b"}},
		"bad number":       {fake.Fail(400), 0, 1, []string{"b"}},
		"401":              {fake.Fail(401), 2, 0, []string{"a", "b"}},
		"403":              {fake.Fail(403), 2, 0, []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t)
			r.Script(c.step)
			r.send("a\nb", c.waiting, c.aside)
			r.send("", 0, c.aside)
			r.wantDelivered(c.delivered...)
		})
	}
}

func TestCredentialsThatTheSDKRejectsLoseNothing(t *testing.T) {
	t.Setenv("TWILIO_AUTH_TOKEN", "to-ken")
	start(t).send("a", 1, 0)
}

func TestBadRecipientsDelayNoOther(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.Script(slices.Repeat([]fake.Step{fake.Fail(400)}, 20)...)
	r.send(strings.Repeat("bad\n", 20)+"good", 0, 20)
	r.wantDelivered("good")
}

func TestAnOutageSetsFewAside(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.Script(slices.Repeat([]fake.Step{fake.Fail(503)}, 6)...)
	r.send("a\nb\nc\nd", 0, 1)
	r.wantDelivered("b", "c", "d")

	r = start(t) // reads succeed, and only sending fails
	r.Script(fake.Fail(503), fake.OK, fake.Fail(503), fake.OK, fake.Fail(503))
	_, err := r.run(t.Context(), strings.NewReader(strings.Repeat("a\n", 20)), r.dir, "+1", number)
	if ids, _ := r.aside(); err == nil || len(ids) != 3 {
		t.Errorf("set aside %d, and ended in %v", len(ids), err)
	}
	r.send("", 0, 3)
	testkit.Equal(t, "sent later", len(r.delivered()), 17)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAnInterruptDropsNoLineThatWasRead(t *testing.T) {
	t.Parallel()
	r := start(t)
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := r.run(ctx, readerFunc(func(p []byte) (int, error) {
		interrupt()
		return copy(p, strings.Repeat("alert\n", 300)+"half a li"), nil
	}), r.dir, "+1", number)
	if err == nil {
		t.Error("it left alerts behind, and did not fail")
	}
	r.send("", 0, 1)
	r.wantDelivered(slices.Repeat([]string{"alert"}, 300)...)

	ctx, interrupt = context.WithCancel(t.Context())
	_, err = r.run(ctx, readerFunc(func([]byte) (int, error) {
		interrupt()
		<-t.Context().Done()
		return 0, io.EOF
	}), t.TempDir(), "+1", number)
	testkit.Must(t, err)
}

func TestRunsShareAFolder(t *testing.T) {
	t.Parallel()
	r := start(t)
	testkit.Spread(3, 3, func() { r.send("a\nb", 0, 0) })
	r.wantDelivered("a", "a", "a", "b", "b", "b")
}

// testdata/folders was written by the first release, and copied while it was sending.
func TestImportOfTheFirstVersionsFolders(t *testing.T) {
	t.Parallel()
	r := start(t)
	testkit.Must(t, os.CopyFS(r.dir, os.DirFS("testdata/folders")))
	pending, err := filepath.Glob(filepath.Join(r.dir, "pending", "*"))
	testkit.Must(t, err)
	first, err := os.ReadFile(pending[0])
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(filepath.Join(r.dir, "pending", "9.json"), []byte(`{"Text":"dam`), 0o600))
	testkit.Must(t, os.Rename(pending[2], pending[2]+".taken")) // a crash before it was stored

	ids, aside := r.aside()
	if want := []string{
		`failed "" "{\"Text\":\"dam"`, `in doubt "+447700900123" "in mid-send"`, `in doubt "+447700900123" "answered 502"`, `refused "+15005550001" "bad number"`,
	}; !slices.Equal(aside, want) {
		t.Fatalf("set aside %q, want %q", aside, want)
	}
	testkit.Must(t, os.WriteFile(pending[0]+".taken", first, 0o600)) // a crash after it was stored
	r.send("", 0, 4)
	r.wantDelivered(`first <&> "é🙂"`, "same", "same")
	if form, _ := url.ParseQuery(r.Effects()[len(r.Effects())-1].Body); form.Get("From") != "+15005550006" || form.Get("To") != number {
		t.Errorf("the last was sent as %v", form)
	}
	if left, _ := filepath.Glob(filepath.Join(r.dir, "*", "*")); len(left) > 0 {
		t.Errorf("%q are left", left)
	}

	for i, command := range []string{"-drop", "-resend", "-drop", "-drop"} {
		_, err := r.run(t.Context(), nil, command, r.dir, ids[i])
		testkit.Must(t, err)
	}
	r.send("", 0, 0)
	r.wantDelivered(`first <&> "é🙂"`, "same", "same", "in mid-send")
}

func TestImportGoesOnPastOddFiles(t *testing.T) {
	t.Parallel()
	r := start(t)
	testkit.Must(t, os.CopyFS(r.dir, fstest.MapFS{
		"pending/1.json/x": {}, // it cannot be read, even by root
		"pending/2.json":   {Data: []byte(`{"From":"+1","To":"+2","Text":"good"}`)},
		"unsure/3.json":    {Data: []byte("{\"Te\xff")},
		"drafts/4.json":    {Data: []byte(`{"From":"+1","To":"+2","Text":"draft"}`)},
		"drafts/5.json":    {}, // the first version is writing it
	}))
	testkit.Must(t, os.Chtimes(filepath.Join(r.dir, "drafts", "4.json"), time.Time{}, time.Now().Add(-time.Hour)))
	if _, err := r.run(t.Context(), strings.NewReader("new"), r.dir, "+1", number); err == nil || !strings.Contains(err.Error(), "1.json") {
		t.Errorf("got %v, want the name of the file that is left", err)
	}
	r.wantDelivered("good", "new")
	testkit.Must(t, os.RemoveAll(filepath.Join(r.dir, "pending")))
	if _, aside := r.aside(); !slices.Equal(aside, []string{`failed "+2" "draft"`, `in doubt "" "{\"Te` + "\ufffd\""}) {
		t.Errorf("set aside %q", aside)
	}
}
