package presets_test

import (
	"io"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func key(a holdfasttest.Arrival) string { return a.Header.Get("Idempotency-Key") }

func TestEachCallHasOneIdempotencyKey(t *testing.T) {
	for line, cfg := range map[string]transport.Config{
		"POST /v1/charges": presets.Stripe(), "DELETE /v2/core/event_destinations/1": presets.Stripe(),
		"POST /emails": presets.Resend(), "POST /emails/batch": presets.Resend(),
	} {
		withScript(t, line, cfg, nil, func(t *testing.T, r *scripted) {
			send := func(line string) string {
				r.play(down, resets, up)
				r.call(line)
				if len(r.Seen()) != 3 || key(r.Seen()[1]) != key(r.Seen()[0]) || key(r.Seen()[2]) != key(r.Seen()[0]) {
					t.Fatalf("want three attempts with one key, got %v", r.Seen())
				}
				return key(r.Seen()[0])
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
		withScript(t, line, cfg, []holdfasttest.Behavior{up}, func(t *testing.T, r *scripted) {
			if r.call(line); key(r.Seen()[0]) != "" {
				t.Errorf("it got the key %q", key(r.Seen()[0]))
			}
		})
	}
}

func TestStripeRecoversABodyThatBreaksOff(t *testing.T) {
	const whole = `{"id":"ch_1"}`
	script := []holdfasttest.Behavior{cutJSON, holdfasttest.Answer(200, whole, "Content-Type", "application/json; charset=utf-8")}
	withScript(t, "", presets.Stripe(), script, func(t *testing.T, r *scripted) {
		if got := r.call("POST /v1/charges"); got.Err != nil || got.Body != whole {
			t.Errorf("got %q, %v", got.Body, got.Err)
		}
		r.want(2, success)
	})
}

func TestResendRepeatsLargeMail(t *testing.T) {
	mail := strings.Repeat("attachment", 4<<20)
	withScript(t, "", presets.Resend(), []holdfasttest.Behavior{down, up}, func(t *testing.T, r *scripted) {
		req := request(t, "POST /emails")
		req.Body = io.NopCloser(strings.NewReader(mail))
		testkit.Do(r.Client(), req)
		r.want(2, success)
		if last := r.Seen()[len(r.Seen())-1].Payload; last != mail {
			t.Errorf("the retry sent %d bytes, which are not the %d of the mail", len(last), len(mail))
		}
	})
}
