package bench

import (
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/bench/simvendor"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const (
	before = 20 * time.Second // of healthy traffic
	after  = 70 * time.Second // enough to show a circuit that stays open for a minute
)

// An outage is a vendor's trouble, and the traffic that meets it.
type outage struct {
	name   string
	script simvendor.Script
	lasts  time.Duration
	// What holdfast may cost. There is room for the jitter of its waits, which takes no seed.
	mostLost, mostWasted int

	preset   func() transport.Config // Default if nil
	call     func(n int) call        // read if nil
	rate     float64                 // calls a second, at random moments; 20 if zero
	workers  int                     // in place of a rate: each makes one call after another
	latency  time.Duration           // of the healthy vendor; 100 ms if zero
	patience time.Duration           // the callers' own deadline
	cold     bool                    // the trouble starts with the first call
}

// A call is one request that the application wants made.
type call struct {
	method, url, tenant string
	keyed               bool
	hopeless            bool // no library could save it, so it is not counted as lost
}

func (o outage) config() transport.Config {
	if o.preset == nil {
		return presets.Default("api")
	}
	return o.preset()
}

// A cost is what an outage did to callers and vendor.
type cost struct {
	simvendor.Tally
	lost int
}

// A library puts itself in front of a vendor.
type library func(t *testing.T, o outage, vendor http.RoundTripper) http.RoundTripper

// A run is one playing of an outage.
type run struct {
	outage
	client http.RoundTripper
	mu     sync.Mutex
	calls  int
	cost   cost
}

func (o outage) play(t *testing.T, lib library, seed uint64) cost {
	o.latency, o.rate = cmp.Or(o.latency, 100*time.Millisecond), cmp.Or(o.rate, 20)
	if o.call == nil {
		o.call = read
	}
	r := &run{outage: o}
	synctest.Test(t, func(t *testing.T) {
		vendor := &simvendor.Vendor{Latency: o.latency, Script: o.script.For(o.lasts), Begins: time.Now(), Rand: rand.New(rand.NewPCG(seed, 0))}
		if !o.cold {
			vendor.Begins = vendor.Begins.Add(before + o.latency)
		}
		r.client = lib(t, o, vendor)
		r.traffic(t, vendor.Begins.Add(o.lasts+after), rand.New(rand.NewPCG(seed, 1)))
		time.Sleep(time.Hour) // abandoned attempts must end inside the bubble
		r.cost.Tally = vendor.Tally()
	})
	return r.cost
}

func (r *run) traffic(t *testing.T, end time.Time, random *rand.Rand) {
	var callers sync.WaitGroup
	defer callers.Wait()
	for range r.workers {
		stagger := time.Duration(random.Int64N(int64(r.latency)))
		callers.Go(func() {
			for time.Sleep(stagger); time.Now().Before(end); {
				next := time.Now().Add(r.latency) // or a refusal would stop the clock
				r.send(t)
				time.Sleep(time.Until(next))
			}
		})
	}
	for r.workers == 0 && time.Now().Before(end) {
		callers.Go(func() { r.send(t) })
		time.Sleep(time.Duration(float64(time.Second) * random.ExpFloat64() / r.rate))
	}
}

func (r *run) send(t *testing.T) {
	r.mu.Lock()
	r.calls++
	c, id := r.call(r.calls), strconv.Itoa(r.calls)
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(r.patience, time.Hour))
	defer cancel()
	var body io.Reader
	if c.method == http.MethodPost {
		body = strings.NewReader("order=" + id)
	}
	req := testkit.Request(ctx, t, c.method, c.url, body)
	if req.Header.Set("Authorization", "Bearer "+cmp.Or(c.tenant, "ours")); c.keyed {
		req.Header.Set("Idempotency-Key", id)
	}
	resp, err := r.client.RoundTrip(req)
	if err == nil {
		_, err = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
	if c.hopeless {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil || resp.StatusCode != http.StatusOK {
		r.cost.lost++
	}
}

// seeds is how many patterns of traffic each outage is played with.
const seeds = 3

// meanCost plays the outage with each seed in turn. It rounds up, so that no loss is hidden.
func (o outage) meanCost(t *testing.T, lib library, runs int) cost {
	var sum cost
	for run := range runs {
		c := o.play(t, lib, uint64(run%seeds))
		sum.lost += c.lost
		sum.Wasted, sum.Duplicates = sum.Wasted+c.Wasted, sum.Duplicates+c.Duplicates
	}
	mean := func(n int) int { return (n + runs - 1) / runs }
	return cost{simvendor.Tally{Wasted: mean(sum.Wasted), Duplicates: mean(sum.Duplicates)}, mean(sum.lost)}
}
