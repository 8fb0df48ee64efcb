package transport_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

// oddCalls never succeed, whatever the vendor's health. That makes them look like good probes.
type oddCalls struct {
	answer      holdfasttest.Behavior // while the vendor is up
	cost        int
	signError   error
	cancelAfter time.Duration
}

type oddKey struct{}

func (o *oddCalls) send(r *rig.Rig, n int) {
	ctx, cancel := context.WithCancel(context.WithValue(r.T.Context(), oddKey{}, o))
	defer cancel()
	if o.cancelAfter > 0 {
		time.AfterFunc(o.cancelAfter, cancel)
	}
	ctx = policy.ContextWithCost(policy.ContextWithTenant(ctx, "odd"), o.cost)
	_ = testkit.Get(ctx, r.Client(), "https://vendor.test/users/"+strconv.Itoa(n)+"/avatar")
}

// harmedAfterOutage has the vendor refuse connections from 10 s to 18 s, amid odd calls and good ones.
// It returns how many good calls were lost or kept waiting that began over 9 s after that. A write
// has its turn to probe within 8 s.
func harmedAfterOutage(t *testing.T, odd *oddCalls, good func(context.Context, *rig.Rig) (status int)) int64 {
	cfg, start := presets.Default("api"), time.Now()
	cfg.Limit = policy.Limit{Rate: 1000, Per: time.Hour, PerTenant: true}
	cfg.Rules.Sign = func(req *http.Request) error {
		if req.Context().Value(oddKey{}) == nil {
			return nil
		}
		return odd.signError
	}
	up := holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
		if req.Context().Value(oddKey{}) == nil {
			return healthy(req, body)
		}
		return odd.answer(req, body)
	})
	r := rig.New(t, cfg, holdfasttest.NewVendor(up.For(10*time.Second), holdfasttest.Refused.For(8*time.Second), up))
	var callers sync.WaitGroup
	var harmed atomic.Int64
	dice := rand.New(rand.NewPCG(1, 2))
	for n := range 600 {
		tenant, began := dice.IntN(6), time.Now()
		callers.Go(func() {
			if tenant < 2 {
				odd.send(r, n)
				return
			}
			status := good(policy.ContextWithTenant(t.Context(), strconv.Itoa(tenant)), r)
			if began.Sub(start) > 27*time.Second && (status != http.StatusOK || time.Since(began) > time.Second) {
				harmed.Add(1)
			}
		})
		time.Sleep(time.Duration(dice.ExpFloat64() * float64(100*time.Millisecond)))
	}
	callers.Wait()
	return harmed.Load()
}

func TestCallsThatNeverSucceedDoNotProlongAnOutage(t *testing.T) {
	goodCalls := map[string]func(context.Context, *rig.Rig) int{
		"writes": func(ctx context.Context, r *rig.Rig) int {
			status, _, _ := r.Post(ctx)
			return status
		},
		"hasty reads": func(ctx context.Context, r *rig.Rig) int {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			status, _, _ := r.Get(ctx)
			return status
		},
		"writes inside Do": func(ctx context.Context, r *rig.Rig) int {
			status, _ := policy.Do(ctx, r.Guard(), func(ctx context.Context) (int, error) {
				status, _, err := r.Post(ctx)
				return status, err
			})
			return status
		},
	}
	for oddName, odd := range map[string]*oddCalls{
		"no quota":  {answer: healthy, cost: 1000},
		"no token":  {signError: errors.New("no token")},
		"cancelled": {answer: holdfasttest.Hang, cancelAfter: 800 * time.Millisecond},
		"broken":    {answer: holdfasttest.Status(http.StatusInternalServerError)},
		"hanging":   {answer: holdfasttest.Hang},
		"throttled": {answer: holdfasttest.Throttle(20 * time.Second)},
	} {
		for goodName, good := range goodCalls {
			synctest.Test(t, func(t *testing.T) {
				testkit.Equal(t, goodName+" harmed beside calls that are "+oddName, harmedAfterOutage(t, odd, good), 0)
			})
		}
	}
}

func TestAnOpenCircuitThatNoCallProbesRefusesNoRequestInsideDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, rig.NoHold(presets.Default("api")), holdfasttest.Refused)
		r.GetMany(5, 1)
		r.WantState(policy.Open)
		r.SetVendor(healthy)
		time.Sleep(2 * time.Minute)
		inside := func(ctx context.Context) (struct{}, error) { return struct{}{}, r.Try(ctx) }
		_, err := policy.Do(t.Context(), r.Guard(), inside)
		testkit.Must(t, err)

		r.Guard().ForceOpen("vendor.test")
		_, err = policy.Do(t.Context(), r.Guard(), inside)
		testkit.Equal(t, "refused once the host is forced open", errors.Is(err, policy.ErrOpen), true)
	})
}

func TestAHoldOutlastsATokenEndpointThatIsDownToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, start := presets.Default("api"), time.Now()
		cfg.Rules.Sign = func(*http.Request) error {
			if age := time.Since(start); age > 5*time.Second && age < 10*time.Second {
				return errors.New("no token")
			}
			return nil
		}
		r := rig.New(t, cfg, holdfasttest.NewVendor(holdfasttest.Refused.For(10*time.Second)))
		if lost := lostOf(r, 100, 100*time.Millisecond, func(int) string { return "GET /items" }); lost > 5 {
			t.Errorf("%d calls were lost, more than the probes", lost)
		}
	})
}

func TestAdaptiveLimitTakesNoSlowRouteForStrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, dice := presets.Default("api"), rand.New(rand.NewPCG(1, 2))
		cfg.Limit = policy.Limit{Concurrency: 200, Adaptive: true}
		r := rig.New(t, cfg, holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
			if req.URL.Path == "/report" {
				return healthy.After(15*time.Second)(req, body)
			}
			return healthy(req, body)
		}))
		lost := lostOf(r, 600, 700*time.Millisecond, func(int) string { return []string{"GET /items", "GET /report", "GET /report"}[dice.IntN(3)] })
		testkit.Equal(t, "calls lost", lost, 0)
	})
}

func TestForcingAGuardOpenStopsTheRequestsOfAFunctionThatIsRunning(t *testing.T) {
	r := rig.New(t, presets.Default("api"), healthy)
	_, err := policy.Do(t.Context(), r.Guard(), func(ctx context.Context) (struct{}, error) {
		r.Guard().ForceOpen()
		return struct{}{}, r.Try(ctx)
	})
	testkit.Equal(t, "refused", errors.Is(err, policy.ErrOpen), true)
	r.WantRequests(0)
}
