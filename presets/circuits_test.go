package presets_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

var up, down = holdfasttest.Status(http.StatusOK), holdfasttest.Status(http.StatusInternalServerError)

func TestRateRule(t *testing.T) {
	for _, c := range []struct {
		cfg           transport.Config
		window, reset time.Duration
	}{
		{plain(), 5 * time.Minute, time.Minute},
		{presets.Twilio(), 5 * time.Minute, time.Minute},
		{presets.Resend(), 5 * time.Minute, time.Minute},
		{presets.OpenRouter(), 10 * time.Minute, 2 * time.Minute},
		{presets.ZenRows(), 30 * time.Minute, 2 * time.Minute},
	} {
		opensAt := func(r *scripted, nth int, answer holdfasttest.Behavior, gap time.Duration) {
			for range nth {
				r.WantState(policy.Closed)
				time.Sleep(gap)
				r.calls(1, answer)
			}
			r.wantOpenFor(c.reset, policy.HalfOpen)
		}
		withScript(t, "five calls, one probe", c.cfg, nil, func(_ *testing.T, r *scripted) {
			opensAt(r, 5, down, 0)
			r.calls(1, down)
			r.wantOpenFor(c.reset, policy.HalfOpen)
			r.calls(1, up)
			r.WantState(policy.Closed)
		})
		withScript(t, "half", c.cfg, nil, func(_ *testing.T, r *scripted) {
			r.calls(4, up)
			r.calls(3, down) // a longer run would be held as an outage
			r.calls(2, up)
			opensAt(r, 3, down, 0)
		})
		withScript(t, "within the window", c.cfg, nil, func(_ *testing.T, r *scripted) { opensAt(r, 5, down, c.window/5) })
		withScript(t, "only hangs", c.cfg, nil, func(_ *testing.T, r *scripted) { opensAt(r, 5, holdfasttest.Hang, 0) })
	}
}

func TestAlertRule(t *testing.T) {
	withScript(t, "opens until its window ends", presets.TwilioAlerts(), nil, func(t *testing.T, r *scripted) {
		r.calls(4, down)
		time.Sleep(3 * time.Minute)
		r.WantState(policy.Closed)
		r.calls(1, down)
		for range 3 {
			if err := r.call("POST /Messages.json").Err; !errors.Is(err, policy.ErrOpen) || !policy.NotSent(err) {
				t.Errorf("a suppressed alert returned %v", err)
			}
		}
		if n := r.Log.Count("Twilio circuit open — suppressing SMS"); n != 1 || r.Requests() != 5 {
			t.Errorf("%d warnings and %d requests, want 1 and 5", n, r.Requests())
		}
		r.wantOpenFor(2*time.Minute, policy.Closed)
		r.calls(4, down)
		r.WantState(policy.Closed)
	})
	for name, interrupt := range map[string]func(*scripted){
		"a success":    func(r *scripted) { r.calls(1, up) },
		"five minutes": func(*scripted) { time.Sleep(5 * time.Minute) },
	} {
		withScript(t, "starts again after "+name, presets.TwilioAlerts(), nil, func(_ *testing.T, r *scripted) {
			r.calls(4, down)
			interrupt(r)
			r.calls(4, down)
			r.WantState(policy.Closed)
			r.calls(1, down)
			r.wantOpenFor(5*time.Minute, policy.Closed)
		})
	}
}

func TestPresetsWithNoBreaker(t *testing.T) {
	for _, cfg := range []transport.Config{presets.Stripe(), presets.OFSI()} {
		withScript(t, "", cfg, nil, func(t *testing.T, r *scripted) {
			r.calls(50, down)
			if s := r.Stats(); s.State != policy.Closed || s.Failures != 50 || s.Rejects != 0 {
				t.Errorf("after 50 failures: %+v", s)
			}
		})
	}
}

func TestOnlyDefaultHasACircuitForEachHost(t *testing.T) {
	for _, cfg := range []transport.Config{plain(), presets.Twilio(), presets.TwilioAlerts(), presets.Resend(), presets.OpenRouter(), presets.ZenRows()} {
		withScript(t, "", cfg, nil, func(t *testing.T, r *scripted) {
			r.calls(5, down)
			err := r.call("POST https://other.test/once").Err
			if errors.Is(err, policy.ErrOpen) == (cfg.Name == "Default") {
				t.Errorf("a call to another host returned %v", err)
			}
		})
	}
}
