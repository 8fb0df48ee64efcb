package redisstore_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const fleetSize = 20

// BenchmarkThroughput compares the whole stack with and without a store, over a
// base that answers at once. The two take turns, so that noise falls on both.
func BenchmarkThroughput(b *testing.B) {
	needRedis(b)
	const callsEach = 2000
	f, _ := newFleet(b, rateRule)
	base := holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) { return testkit.Reply(http.StatusOK, "ok"), nil })
	var clients [2]*http.Client
	for i, sharing := range []policy.Option{nil, policy.WithStore(f.join().store)} {
		t, err := transport.New(presets.Twilio(), transport.WithBase(base), sharing)
		testkit.Must(b, err)
		clients[i] = t.Client()
	}
	var took [2]time.Duration
	calls := 0
	for b.Loop() {
		for _, i := range rand.Perm(len(clients)) {
			began := time.Now()
			testkit.Spread(runtime.GOMAXPROCS(0), runtime.GOMAXPROCS(0), func() {
				for range callsEach {
					if _, _, err := testkit.Fetch(context.Background(), clients[i], http.MethodGet, "http://127.0.0.1/", ""); err != nil {
						b.Error(err)
					}
				}
			})
			took[i] += time.Since(began)
		}
		calls += callsEach * runtime.GOMAXPROCS(0)
	}
	b.ReportMetric(float64(calls)/took[0].Seconds(), "local-calls/s")
	b.ReportMetric(float64(calls)/took[1].Seconds(), "shared-calls/s")
	b.ReportMetric(100*took[0].Seconds()/took[1].Seconds(), "%-of-local")
}

// BenchmarkLoad has each instance make about 1,000 healthy calls a second, and
// asks Redis what that cost it. One iteration is a second.
func BenchmarkLoad(b *testing.B) {
	needRedis(b)
	f, s := newFleet(b, rateRule)
	all := f.warm(s, fleetSize)
	for _, in := range all {
		in.play("s")
	}
	s.do("config", "resetstat")
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	calls := 0.0
	for b.Loop() {
		for range 100 {
			<-ticker.C
			for _, in := range all {
				calls += float64(in.play("ssssssssss"))
			}
		}
	}
	scripts := s.stat("cmdstat_evalsha:calls=")
	b.ReportMetric(calls/b.Elapsed().Seconds(), "calls/s")
	b.ReportMetric(100*scripts/calls, "sent/100calls")
	b.ReportMetric(100*s.stat("total_commands_processed:")/calls, "run/100calls")
	b.ReportMetric(s.stat("cmdstat_evalsha:.*usec_per_call="), "redis-µs/script")
	b.ReportMetric((s.stat("total_net_input_bytes:")+s.stat("total_net_output_bytes:"))/scripts, "bytes/script")
}

// BenchmarkPropagation times an opening, from the start of the call that causes
// it to the event on the last instance to learn of it.
func BenchmarkPropagation(b *testing.B) {
	needRedis(b)
	f, s := newFleet(b, policy.Breaker{Alert: true, Consecutive: 2, Window: time.Hour})
	opened := make(chan time.Time, fleetSize)
	var guards []*policy.Guard
	f.policy.Name = "unused"
	for _, in := range f.warm(s, fleetSize) {
		guards = append(guards, in.guard(vendor(f.policy.Breaker), policy.WithListener(func(e policy.Event) {
			if e.Kind == policy.Opened {
				opened <- time.Now()
			}
		})))
	}
	var took []time.Duration
	for b.Loop() {
		ctx := policy.ContextWithCircuit(context.Background(), strconv.Itoa(len(took)))
		for _, g := range guards {
			play(ctx, g, "n")
		}
		play(ctx, guards[(len(took)+1)%fleetSize], "f")
		began, last := time.Now(), time.Time{}
		play(ctx, guards[len(took)%fleetSize], "f")
		for range fleetSize {
			last = <-opened
		}
		took = append(took, last.Sub(began))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}

// stat returns the number that follows pattern in the server's INFO.
func (s *server) stat(pattern string) float64 {
	info := s.client.Info(context.Background(), "all").Val()
	n, err := strconv.ParseFloat(regexp.MustCompile(pattern + `([\d.]+)`).FindStringSubmatch(info)[1], 64)
	testkit.Must(s.t, err)
	return n
}
