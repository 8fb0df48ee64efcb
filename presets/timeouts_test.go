package presets_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestTimeouts(t *testing.T) {
	every := func(pause time.Duration, contentType string) holdfasttest.Behavior {
		return drips(contentType, ":\n", pause, 1000, io.EOF)
	}
	for _, c := range []struct {
		name  string
		cfg   transport.Config
		reply holdfasttest.Behavior
		want  time.Duration
	}{
		{"Default", plain(), holdfasttest.Hang, 30 * time.Second},
		{"Twilio", presets.Twilio(), holdfasttest.Hang, 30 * time.Second},
		{"TwilioAlerts", presets.TwilioAlerts(), holdfasttest.Hang, 30 * time.Second},
		{"Resend", presets.Resend(), holdfasttest.Hang, 30 * time.Second},
		{"Stripe", presets.Stripe(), holdfasttest.Hang, 80 * time.Second},
		{"ZenRows", presets.ZenRows(), holdfasttest.Hang, 180 * time.Second},
		{"OpenRouter", presets.OpenRouter(), holdfasttest.Hang, time.Minute},
		{"OpenRouter", presets.OpenRouter(), every(time.Hour, "text/event-stream"), time.Minute},
		{"OpenRouter", presets.OpenRouter(), every(59*time.Second, "text/event-stream"), 10 * time.Minute},
		{"OFSI", presets.OFSI(), holdfasttest.Hang, 10 * time.Minute},
		{"OFSI", presets.OFSI(), every(time.Hour, "text/xml"), time.Minute},
	} {
		withScript(t, c.want.String(), rig.NoHold(c.cfg), []holdfasttest.Behavior{c.reply}, func(t *testing.T, r *scripted) {
			if got := r.call("GET /a"); !errors.Is(got.Err, policy.ErrTimeout) || got.Took != c.want {
				t.Errorf("got %v after %v, want a timeout after %v", got.Err, got.Took, c.want)
			}
			r.want(1, failure)
			if s := r.Stats(); s.Name != c.name || s.Timeouts != 1 {
				t.Errorf("%q has %d timeouts, want %q with 1", s.Name, s.Timeouts, c.name)
			}
		})
	}
}

func TestABodyThatIsStillFlowingIsCutButNoFailure(t *testing.T) {
	for pause, cfg := range map[time.Duration]transport.Config{7 * time.Second: presets.OpenRouter(), 59 * time.Second: presets.OFSI()} {
		withScript(t, cfg.Name, cfg, []holdfasttest.Behavior{drips("application/json", "1,", pause, 1000, io.EOF)}, func(t *testing.T, r *scripted) {
			if got := r.call("GET /a"); !errors.Is(got.Err, policy.ErrTimeout) || got.Took != cfg.Timeout.Total {
				t.Errorf("got %v after %v, want a timeout after %v", got.Err, got.Took, cfg.Timeout.Total)
			}
			r.want(1, neither)
		})
	}
}
