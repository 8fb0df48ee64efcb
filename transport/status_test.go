package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestStatusFor(t *testing.T) {
	failFirst := func(calls int) func(context.Context, *rig.Rig) {
		return func(ctx context.Context, r *rig.Rig) {
			for range calls {
				_, _, _ = r.Post(ctx)
			}
			time.Sleep(300 * time.Millisecond)
		}
	}
	for name, c := range map[string]struct {
		vendor     holdfasttest.Behavior
		config     func(*transport.Config)
		before     func(context.Context, *rig.Rig)
		status     int
		retryAfter time.Duration
	}{
		"well":         {vendor: holdfasttest.Healthy, status: 200},
		"open":         {vendor: holdfasttest.Status(401), config: count401s, before: failFirst(5), status: 503, retryAfter: time.Minute},
		"forced":       {vendor: holdfasttest.Healthy, before: func(_ context.Context, r *rig.Rig) { r.Guard().ForceOpen() }, status: 503},
		"told to wait": {vendor: holdfasttest.Throttle(20 * time.Second), before: failFirst(10), status: 503, retryAfter: 20 * time.Second},
		"quota spent": {
			vendor: holdfasttest.Healthy, config: func(cfg *transport.Config) { cfg.Limit = policy.Limit{Rate: 1, Per: time.Minute} },
			before: failFirst(1), status: 503, retryAfter: 61 * time.Second, // a quota is kept for a little longer than Per
		},
		"no connection":          {vendor: holdfasttest.Refused, status: 503},
		"lost reply":             {vendor: holdfasttest.LostReply, status: 502},
		"the handler's deadline": {vendor: holdfasttest.Hang, status: 504},
		"our timeout":            {vendor: holdfasttest.Hang, config: func(cfg *transport.Config) { cfg.Timeout.Total = time.Second }, status: 504},
		"unsigned": {vendor: holdfasttest.Healthy, status: 500, config: func(cfg *transport.Config) {
			cfg.Rules.Sign = func(*http.Request) error { return errors.New("no key") }
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.Default("api")
			if c.config != nil {
				c.config(&cfg)
			}
			r := rig.New(t, cfg, c.vendor)
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			if c.before != nil {
				c.before(ctx, r)
			}
			_, _, err := r.Post(ctx)
			if err != nil {
				err = fmt.Errorf("sdk: %w", err)
			}
			if status, retryAfter := transport.StatusFor(err); status != c.status || retryAfter != c.retryAfter {
				t.Errorf("%s: got %d and %v for %v, want %d and %v", name, status, retryAfter, err, c.status, c.retryAfter)
			}
		})
	}
}

func count401s(cfg *transport.Config) { *cfg = presets.Twilio() }

func TestStatusForErrorsThatAreNotOurs(t *testing.T) {
	for err, want := range map[error]int{
		context.DeadlineExceeded: 504,
		context.Canceled:         499,
		errors.New("sdk: 503"):   502,
		policy.ErrShutdown:       503,
		errors.Join(policy.ErrOpen, context.DeadlineExceeded): 504, // one of the two may have taken effect
	} {
		status, _ := transport.StatusFor(err)
		testkit.Equal(t, err.Error(), status, want)
	}
}
