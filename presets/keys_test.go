package presets_test

import (
	"io"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func (a arrival) key() string { return a.Header.Get("Idempotency-Key") }

func TestEachCallHasOneIdempotencyKey(t *testing.T) {
	for line, cfg := range map[string]transport.Config{
		"POST /v1/charges": presets.Stripe(), "DELETE /v2/core/event_destinations/1": presets.Stripe(),
		"POST /emails": presets.Resend(), "POST /emails/batch": presets.Resend(),
	} {
		withRig(t, line, cfg, nil, func(t *testing.T, r *rig) {
			send := func(line string) string {
				r.seen, r.script = nil, []reply{down, resets, up}
				r.call(line)
				if len(r.seen) != 3 || r.seen[1].key() != r.seen[0].key() || r.seen[2].key() != r.seen[0].key() {
					t.Fatalf("want three attempts with one key, got %v", r.seen)
				}
				return r.seen[0].key()
			}
			if first, second := send(line), send(line); first == "" || first == second || len(first) > 255 {
				t.Errorf("two calls got the keys %q and %q", first, second)
			}
			if got := send(line + " mine"); got != "mine" {
				t.Errorf("the caller's key became %q", got)
			}
		})
	}
}

func TestNoKeyIsAddedWhereNoneWorks(t *testing.T) {
	for line, cfg := range map[string]transport.Config{
		"POST /a": plain(), "POST /Messages.json": presets.Twilio(), "POST /chat/completions": presets.OpenRouter(),
		"GET /v1/charges": presets.Stripe(), "POST /oauth/token": presets.Stripe(),
		"GET /emails": presets.Resend(), "POST /contacts": presets.Resend(),
	} {
		withRig(t, line, cfg, []reply{up}, func(t *testing.T, r *rig) {
			if r.call(line); r.seen[0].key() != "" {
				t.Errorf("it got the key %q", r.seen[0].key())
			}
		})
	}
}

func TestStripeRecoversABodyThatBreaksOff(t *testing.T) {
	const whole = `{"id":"ch_1"}`
	script := []reply{cutJSON, says(200, whole, "Content-Type", "application/json; charset=utf-8")}
	withRig(t, "", presets.Stripe(), script, func(t *testing.T, r *rig) {
		if got := r.call("POST /v1/charges"); got.err != nil || got.body != whole {
			t.Errorf("got %q, %v", got.body, got.err)
		}
		r.want(2, success)
	})
}

func TestResendRepeatsLargeMail(t *testing.T) {
	mail := strings.Repeat("attachment", 4<<20)
	withRig(t, "", presets.Resend(), []reply{down, up}, func(t *testing.T, r *rig) {
		req := request(t, "POST /emails")
		req.Body = io.NopCloser(strings.NewReader(mail))
		do(r.Client(), req)
		r.want(2, success)
		if last := r.seen[len(r.seen)-1].body; last != mail {
			t.Errorf("the retry sent %d bytes, which are not the %d of the mail", len(last), len(mail))
		}
	})
}
