package presets_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestTimeouts(t *testing.T) {
	every := func(pause time.Duration, contentType string) reply {
		return drips(contentType, ":\n", pause, 1000, io.EOF)
	}
	for _, c := range []struct {
		name  string
		cfg   transport.Config
		reply reply
		want  time.Duration
	}{
		{"Default", plain(), hangs, 30 * time.Second},
		{"Twilio", presets.Twilio(), hangs, 30 * time.Second},
		{"TwilioAlerts", presets.TwilioAlerts(), hangs, 30 * time.Second},
		{"Resend", presets.Resend(), hangs, 30 * time.Second},
		{"Stripe", presets.Stripe(), hangs, 80 * time.Second},
		{"ZenRows", presets.ZenRows(), hangs, 180 * time.Second},
		{"OpenRouter", presets.OpenRouter(), hangs, time.Minute},
		{"OpenRouter", presets.OpenRouter(), every(7*time.Second, "application/json"), time.Minute},
		{"OpenRouter", presets.OpenRouter(), every(time.Hour, "text/event-stream"), time.Minute},
		{"OpenRouter", presets.OpenRouter(), every(59*time.Second, "text/event-stream"), 10 * time.Minute},
		{"OFSI", presets.OFSI(), hangs, 10 * time.Minute},
		{"OFSI", presets.OFSI(), every(time.Hour, "text/xml"), time.Minute},
		{"OFSI", presets.OFSI(), every(59*time.Second, "text/xml"), 10 * time.Minute},
	} {
		withRig(t, c.want.String(), c.cfg, []reply{c.reply}, func(t *testing.T, r *rig) {
			if got := r.call("GET /a"); !errors.Is(got.err, policy.ErrTimeout) || got.took != c.want {
				t.Errorf("got %v after %v, want a timeout after %v", got.err, got.took, c.want)
			}
			r.want(1, failure)
			if s := r.Stats(); s.Name != c.name || s.Timeouts != 1 {
				t.Errorf("%q has %d timeouts, want %q with 1", s.Name, s.Timeouts, c.name)
			}
		})
	}
}
