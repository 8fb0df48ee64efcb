package property_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

// An outage is a vendor that fails in one way for a time, and counts what takes effect.
type outage struct {
	kind            string
	from, until     time.Time
	latency, delays time.Duration // of a success, and of a failure

	mu      sync.Mutex
	effects map[string]int
}

func (o *outage) answer(req *http.Request, _ []byte) (*http.Response, error) {
	now, kind, wait := time.Now(), o.kind, o.delays
	if now.Before(o.from) || !now.Before(o.until) {
		kind, wait = "200", o.latency
	}
	if kind != "refused" && kind != "429" { // any other may have been acted on
		o.mu.Lock()
		o.effects[req.Header.Get("Call")]++
		o.mu.Unlock()
	}
	if kind == "hang" {
		wait = time.Hour
	}
	if err := testkit.Sleep(req.Context(), wait); err != nil {
		return nil, err
	}
	switch kind {
	case "refused":
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	case "reset":
		return nil, &net.OpError{Op: "read", Err: syscall.ECONNRESET}
	}
	status, _ := strconv.Atoi(kind)
	return testkit.Reply(status, ""), nil
}

func TestAnyOutage(t *testing.T) {
	millis := func(t *rapid.T, name string, choices ...time.Duration) time.Duration {
		return rapid.SampledFrom(choices).Draw(t, name) * time.Millisecond
	}
	check(t, func(t *rapid.T) {
		vendor := &outage{
			kind:    rapid.SampledFrom([]string{"503", "502", "429", "refused", "reset", "hang"}).Draw(t, "kind"),
			latency: millis(t, "latency", 100, 5, 700), delays: millis(t, "delay", 20, 0, 400), effects: map[string]int{},
		}
		gap, lasts := millis(t, "gap", 500, 150, 3000), millis(t, "lasts", 2000, 300, 8000, 15000, 45000)
		routes, tenants := rapid.IntRange(1, 4).Draw(t, "routes"), rapid.IntRange(1, 4).Draw(t, "tenants")
		unsafeShare, dice := rapid.SampledFrom([]float64{0, 0.3, 1}).Draw(t, "unsafe"), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		// Enough has gone well before that the rate rule has no say.
		vendor.from = time.Now().Add(2*lasts + 20*gap)
		vendor.until = vendor.from.Add(lasts)
		kit := anyStack(t, presets.Default("api"), holdfasttest.Behavior(vendor.answer))

		var calls sync.WaitGroup
		for n := 0; time.Now().Before(vendor.until.Add(5 * time.Second)); n++ {
			id, unsafe := strconv.Itoa(n), dice.Float64() < unsafeShare
			allowed := []time.Duration{30, 30, 10, 3}[dice.IntN(4)] * time.Second
			ctx, cancel := context.WithTimeout(policy.ContextWithTenant(context.Background(), strconv.Itoa(dice.IntN(tenants))), allowed)
			req := testkit.Request(ctx, t, http.MethodGet, rig.URL+strings.Repeat("/x", dice.IntN(routes))+"/"+id, nil)
			if req.Header.Set("Call", id); unsafe {
				req.Method = http.MethodPost
			}
			timeToSpare := time.Now().Add(allowed).Sub(vendor.until)
			late := time.Since(vendor.from) > allowed*3/4 // so it may take the outage to be too long to wait for
			calls.Go(func() {
				defer cancel()
				got := testkit.Do(kit.Client, req)
				vendor.mu.Lock()
				effects := vendor.effects[id]
				vendor.mu.Unlock()
				saveable := !unsafe && !late && lasts < 20*time.Second && allowed >= 10*time.Second && timeToSpare > allowed/3+5*time.Second
				switch {
				case unsafe && effects > 1:
					t.Errorf("write %s took effect %d times", id, effects)
				case got.Took > allowed:
					t.Errorf("call %s took %v of %v", id, got.Took, allowed)
				case policy.NotSent(got.Err) && effects > 0:
					t.Errorf("call %s took effect, but is not sent: %v", id, got.Err)
				case saveable && (got.Err != nil || got.Resp.StatusCode != http.StatusOK):
					t.Errorf("read %s was lost after %v with %v to spare: %v; open %t", id, got.Took, timeToSpare, got.Err, errors.Is(got.Err, policy.ErrOpen))
				}
			})
			time.Sleep(time.Duration(dice.ExpFloat64() * float64(gap)))
		}
		calls.Wait()
		if s := kit.Stats(); s.Fires != s.Successes+s.Failures+s.Ignored+s.Rejects || s.Circuits[0].Waiting != 0 {
			t.Errorf("calls are unaccounted for: %+v", s)
		}
	})
}
