package transport_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func TestForcingAURLOpenStopsItsRetriesAndItsCallsInsideDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Stripe(), holdfasttest.Status(http.StatusServiceUnavailable))
		done := r.Start(t.Context())
		r.Guard().ForceOpen(rig.URL)
		time.Sleep(time.Second)
		r.WantRequests(1)
		testkit.Must(t, <-done) // it has the 503

		_, err := policy.Do(t.Context(), r.Guard(), func(ctx context.Context) (int, error) { return 0, r.Try(ctx) })
		if !errors.Is(err, policy.ErrOpen) {
			t.Errorf("got %v, want ErrOpen", err)
		}
		r.WantRequests(1)
	})
}

func TestForceOpenFindsAKeyThatIsAURL(t *testing.T) {
	const key = "https://hooks.test/services/T01/B02"
	g := rig.Guard(t, presets.Default("hooks").Policy)
	g.ForceOpen(key)
	_, err := policy.Do(policy.ContextWithCircuit(t.Context(), key), g, func(context.Context) (int, error) { return 0, nil })
	testkit.Equal(t, "refused", errors.Is(err, policy.ErrOpen), true)
}

func TestNoManualSettingShowsAWebhooksSecret(t *testing.T) {
	for _, force := range []func(*policy.Guard, ...string){(*policy.Guard).ForceOpen, (*policy.Guard).ForceClosed, (*policy.Guard).Release} {
		g := rig.Guard(t, presets.Default("hooks").Policy)
		force(g, "https://hooks.test/services/T1/s3cr3tXyZ123abc", "https://hooks.test/in?key=s3cr3t", "https://me:s3cr3t@hooks.test/out")
		stats, err := json.Marshal(g.Stats())
		testkit.Must(t, err)
		if strings.Contains(string(stats), "s3cr3t") {
			t.Errorf("Stats has the secret: %s", stats)
		}
	}
}

func TestForceClosedFindsAKeyThatIsAURL(t *testing.T) {
	const key = "https://hooks.test/customers"
	g := rig.Guard(t, presets.Default("hooks").Policy)
	g.ForceClosed(key)
	for range 10 {
		_, _ = policy.Do(policy.ContextWithCircuit(t.Context(), key), g, func(context.Context) (int, error) { return 0, errors.New("down") })
	}
	testkit.Equal(t, "refusals", g.Stats().Rejects, 0)
}
