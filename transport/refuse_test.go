package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func refusing(when func(*http.Request) bool, cause error) transport.Layer {
	return func(next http.RoundTripper) http.RoundTripper {
		return testkit.Func(func(req *http.Request) (*http.Response, error) {
			if when(req) {
				return nil, transport.Refuse(req, cause)
			}
			return next.RoundTrip(req)
		})
	}
}

var layerPlaces = []func(transport.Layer) transport.Option{transport.WithCallLayer, transport.WithAttemptLayer}

func TestRefuseIsNoFailureAndLeavesNoDoubt(t *testing.T) {
	spent := errors.New("the budget is spent")
	for _, cause := range []error{spent, nil, context.DeadlineExceeded, fmt.Errorf("%w: %w", spent, policy.ErrLimit)} {
		for _, with := range layerPlaces {
			synctest.Test(t, func(t *testing.T) {
				r := rig.New(t, presets.Default("api"), holdfasttest.Healthy, with(refusing(func(*http.Request) bool { return true }, cause)))
				for range 10 {
					for _, send := range []func(context.Context) (int, string, error){r.Get, r.Post} {
						_, _, err := send(t.Context())
						if !policy.NotSent(err) || (cause != nil && !errors.Is(err, cause)) {
							t.Fatalf("for %v got %v, with NotSent %t", cause, err, policy.NotSent(err))
						}
					}
				}
				if s := r.Stats(); s.Failures+s.Retries+s.Held != 0 || s.State != policy.Closed {
					t.Errorf("for %v the stats are %+v", cause, s.Counters)
				}
				r.WantRequests(0)
			})
		}
	}
}

func TestRefuseAfterARedirectLeavesTheWriteInDoubt(t *testing.T) {
	for _, with := range layerPlaces {
		synctest.Test(t, func(t *testing.T) {
			second := refusing(func(req *http.Request) bool { return req.URL.Path == "/receipt" }, nil)
			r := rig.New(t, presets.Default("api"), holdfasttest.Status(http.StatusSeeOther, "Location", "/receipt"), with(second))
			if _, _, err := r.Post(t.Context()); err == nil || policy.NotSent(err) {
				t.Errorf("got %v, want an error that does not claim NotSent", err)
			}
		})
	}
}

func TestOnlyAnAttemptLayersRefusalReachesTheFallbacks(t *testing.T) {
	answer := transport.WithFallback(func(*http.Request, error) (*http.Response, error) { return testkit.Reply(http.StatusOK, ""), nil })
	always := refusing(func(*http.Request) bool { return true }, nil)
	testkit.Must(t, rig.New(t, presets.Default("api"), holdfasttest.Healthy, answer, transport.WithAttemptLayer(always)).Try(t.Context()))
	if rig.New(t, presets.Default("api"), holdfasttest.Healthy, answer, transport.WithCallLayer(always)).Try(t.Context()) == nil {
		t.Error("a fallback answered for a call layer")
	}
}
