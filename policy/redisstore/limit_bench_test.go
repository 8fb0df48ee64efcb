//go:build unix

package redisstore_test

import (
	"context"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
)

// BenchmarkSharedLimit has 20 instances, with the store's default settings, want more than a
// limit. Redis is healthy, frozen, thawed and restarted empty in turn. For each phase it reports
// the share of the limit that was used, and the most in any second or at once.
func BenchmarkSharedLimit(b *testing.B) {
	const phase, latency = 5 * time.Second, 100 * time.Millisecond
	loads := map[string]func(int) (int, time.Duration){"even": func(int) (int, time.Duration) { return 8, 0 }, "uneven": uneven}
	for _, c := range []struct {
		name  string
		limit policy.Limit
	}{
		{"rate 200", policy.Limit{Rate: 200}},
		{"200 per second", policy.Limit{Rate: 200, Per: time.Second}},
		{"40 places", policy.Limit{Concurrency: 40}},
	} {
		for _, load := range []string{"even", "uneven"} {
			b.Run(c.name+", "+load, func(b *testing.B) {
				_, s, all := limitedFleet(b, c.limit, fleetSize, redisstore.WithTimeout(100*time.Millisecond))
				m := &meter{latency: latency}
				defer m.drive(all, loads[load])()
				time.Sleep(time.Second)
				measure := func(name string, change func()) {
					began, busy := time.Now(), m.restart()
					change()
					time.Sleep(phase)
					mean, most := m.since(began)
					m.mu.Lock()
					defer m.mu.Unlock()
					used := mean / c.limit.Rate
					if c.limit.Rate == 0 {
						used, most = (m.busy-busy).Seconds()/time.Since(began).Seconds()/float64(c.limit.Concurrency), m.peak
					}
					b.ReportMetric(100*used, name+"-%used")
					b.ReportMetric(float64(most), name+"-most")
				}
				signal := func(sig syscall.Signal) func() { return func() { testkit.Must(b, s.cmd.Process.Signal(sig)) } }
				for b.Loop() {
					measure("1healthy", func() {})
					measure("2frozen", signal(syscall.SIGSTOP))
					measure("3thawed", signal(syscall.SIGCONT))
					measure("4restarted", func() { s.stop(); s.start() })
				}
				b.ReportMetric(float64(m.failed.Load()), "refused")
			})
		}
	}
}

// BenchmarkLimitedCall times calls that are well within a shared limit: one after another, and
// from 20 instances that each make as many as they can, one or fifty at a time.
func BenchmarkLimitedCall(b *testing.B) {
	for _, c := range []struct {
		name  string
		limit policy.Limit
	}{
		{"none", policy.Limit{}},
		{"rate", policy.Limit{Rate: 1e9, Burst: 1e9}},
		{"quota", policy.Limit{Rate: 1e9, Per: time.Second}},
		{"places", policy.Limit{Concurrency: 1e6}},
	} {
		b.Run(c.name, func(b *testing.B) {
			_, s, all := limitedFleet(b, c.limit, fleetSize)
			for b.Loop() {
				var took []time.Duration
				for began := time.Now(); time.Since(began) < 2*time.Second; time.Sleep(time.Millisecond) {
					start := time.Now()
					all[0].play("s")
					took = append(took, time.Since(start))
				}
				slices.Sort(took)
				b.ReportMetric(float64(took[len(took)/2].Microseconds()), "p50-µs")
				b.ReportMetric(float64(took[len(took)*99/100].Microseconds()), "p99-µs")
				for name, each := range map[string]int{"single": 1, "fifty": 50} {
					cpu := func() float64 { return s.stat("used_cpu_user:") + s.stat("used_cpu_sys:") }
					before := cpu()
					ctx, cancel := context.WithTimeout(b.Context(), 2*time.Second)
					var callers, calls atomic.Int64
					testkit.Spread(fleetSize*each, fleetSize*each, func() {
						for in := all[callers.Add(1)%fleetSize]; ctx.Err() == nil; {
							calls.Add(int64(in.play("s")))
						}
					})
					cancel()
					b.ReportMetric(float64(calls.Load())/2, name+"-calls/s")
					b.ReportMetric(1e6*(cpu()-before)/float64(calls.Load()), name+"-redis-µs/call")
				}
			}
		})
	}
}
