package redisstore_test

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const fleetSize = 20

// BenchmarkHealthy is the whole stack over a base that answers at once, so that
// nothing hides what sharing costs.
func BenchmarkHealthy(b *testing.B) {
	needRedis(b)
	base := testkit.Base(func(*http.Request, []byte) (*http.Response, error) { return testkit.Reply(http.StatusOK, "ok"), nil })
	for _, mode := range []string{"local", "shared"} {
		b.Run(mode, func(b *testing.B) {
			f, _ := newFleet(b, rateRule)
			opts := []transport.Option{transport.WithBase(base)}
			if mode == "shared" {
				opts = append(opts, policy.WithStore(f.join().store))
			}
			t, err := transport.New(presets.Twilio(), opts...)
			must(b, err)
			client := t.Client()
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if _, _, err := testkit.Fetch(context.Background(), client, http.MethodGet, "http://127.0.0.1/", ""); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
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
	info := s.client.Info(context.Background(), "all").Val()
	stat := func(pattern string) float64 {
		n, err := strconv.ParseFloat(regexp.MustCompile(pattern + `([\d.]+)`).FindStringSubmatch(info)[1], 64)
		must(b, err)
		return n
	}
	scripts := stat("cmdstat_evalsha:calls=")
	b.ReportMetric(calls/b.Elapsed().Seconds(), "calls/s")
	b.ReportMetric(100*scripts/calls, "sent/100calls")
	b.ReportMetric(100*stat("total_commands_processed:")/calls, "run/100calls")
	b.ReportMetric(stat("cmdstat_evalsha:.*usec_per_call="), "redis-µs/script")
	b.ReportMetric((stat("total_net_input_bytes:")+stat("total_net_output_bytes:"))/scripts, "bytes/script")
}

// BenchmarkPropagation times an opening, from the start of the call that causes
// it to the event on the last instance to learn of it.
func BenchmarkPropagation(b *testing.B) {
	needRedis(b)
	f, s := newFleet(b, policy.Breaker{Alert: true, Consecutive: 1, Window: time.Hour})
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
