package transport_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/internal/writecheck"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestWithoutHoldsACallEndsAtOnceOrProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		vendor := holdfasttest.NewVendor(holdfasttest.Healthy.For(time.Second), holdfasttest.Refused.For(15*time.Second))
		tr, err := transport.New(presets.Default("api"), transport.WithBase(vendor), policy.WithLogger(testkit.Quiet))
		testkit.Must(t, err)
		post := func() (*policy.Report, error) {
			ctx, report := policy.ContextWithReport(writecheck.WithoutHolds(context.Background()))
			resp, err := tr.ClientFor(ctx).Post("https://vendor.test/things", "text/plain", strings.NewReader("a"))
			if err == nil {
				testkit.Equal(t, "status", resp.StatusCode, http.StatusOK)
				err = resp.Body.Close()
			}
			return report, err
		}
		_, err = post()
		testkit.Must(t, err)
		began := time.Now()
		time.Sleep(time.Second)
		for time.Since(began) < 8*time.Second { // long enough for the outage to be noticed
			_, _ = post()
			time.Sleep(100 * time.Millisecond)
		}

		held, probes := 0, 0
		for range 50 {
			start := time.Now()
			report, err := post()
			if _, again := report.TryAgain(); !again || !policy.NotSent(err) || time.Since(start) > 0 {
				t.Fatalf("got %v after %v: %v", err, time.Since(start), report)
			}
			if errors.Is(err, policy.ErrHeld) {
				held++
			} else {
				probes++
			}
			time.Sleep(100 * time.Millisecond)
		}
		if held < 25 || probes == 0 {
			t.Errorf("%d calls were held and %d probed, want most held and some probes", held, probes)
		}

		time.Sleep(8 * time.Second)
		_, err = post() // it is the probe that finds the vendor back
		testkit.Must(t, err)
	})
}

func TestWithoutHoldsANewCircuitStillOpensOnlyAfterHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		r, began := rig.New(t, cfg, holdfasttest.Refused), time.Now()
		for r.Stats().State == policy.Closed && time.Since(began) < 2*cfg.Retry.Hold {
			testkit.Spread(16, 16, func() { _, _, _ = r.Post(writecheck.WithoutHolds(t.Context())) })
			time.Sleep(time.Second)
		}
		r.WantState(policy.Open)
		if took := time.Since(began); took < cfg.Retry.Hold {
			t.Errorf("it opened after %v", took)
		}
	})
}
