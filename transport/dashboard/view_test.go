package dashboard

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/internal/trail"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func order(v view) string {
	var list []string
	for _, c := range v.Cards {
		list = append(list, c.Name+c.Key+"="+c.Condition)
	}
	return strings.Join(list, " ")
}

func TestTroubleComesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, policy.Policy{Name: "G", Breaker: policy.Breaker{Consecutive: 2, Reset: 10 * time.Second}})
		for _, key := range []string{"7", "7", "1", "1"} {
			callOn(g, key, errDown)
		}
		time.Sleep(10 * time.Second)
		callOn(g, "1", nil) // recovered
		callOn(g, "2", context.Canceled)
		for range 10 {
			callOn(g, "2", nil)
			callOn(g, "3", policy.Throttled(errDown, 0))
		}
		g.ForceClosed("4")
		for _, key := range []string{"5", "8", "8"} {
			callOn(g, key, errDown)
		}
		unguarded := rig.Guard(t, policy.Policy{Name: "NoBreaker"})
		callOn(unguarded, "", errDown)
		h := Handler([]*policy.Guard{rig.Guard(t, policy.Policy{Name: "Idle"}), g, unguarded})
		testkit.Equal(t, "order", order(poll(t, h, "")),
			"G8=open NoBreaker=errors G5=errors G3=throttled G7=half-open G4=forced-closed G1=closed G2=closed Idle=unused")
		time.Sleep(2 * time.Minute)
		callOn(g, "5", nil)
		testkit.Equal(t, "only a good call clears a failing circuit", order(poll(t, h, "filter=5"))+" "+order(poll(t, h, "filter=NoBreaker")),
			"G5=closed NoBreaker=errors")
		time.Sleep(5 * time.Minute)
		testkit.Equal(t, "once the history is empty", fmt.Sprint(poll(t, h, "").Census), "[{half-open 2 0 true} {forced-closed 1 0 false} {closed 5 0 false} {unused 1 0 false}]")
	})
}

func TestGuardForcedClosedBeforeItsFirstCall(t *testing.T) {
	g := crowd(t, 0)
	g.ForceClosed()
	c := poll(t, Handler([]*policy.Guard{g}), "").Cards[0]
	wantIn(t, glance(c), "forced-closed | Forced closed")
}

func TestCardTellsTheCircuitsStory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, policy.Policy{Name: "G", Breaker: policy.Breaker{Consecutive: 1}, Timeout: policy.Timeout{Total: 30 * time.Second}})
		slowCall(g, "", 100*time.Millisecond, nil)
		time.Sleep(69900 * time.Millisecond)
		callOn(g, "", errDown)
		callOn(g, "", nil)
		time.Sleep(18 * time.Second)

		c := poll(t, Handler([]*policy.Guard{g}), "").Cards[0]
		testkit.Equal(t, "countdown", c.NextTry, 42_000)
		testkit.Equal(t, "counters", len(c.Counts), len(circuit.Counts{}))
		testkit.Equal(t, "calls", c.Counts[circuit.Fires].Value, 3)
		testkit.Equal(t, "points", len(c.Points), 2)
		testkit.Equal(t, "first point", [5]int64(c.Points[0][:5]), [5]int64{42, 1, 0, 0, 0})
		testkit.Equal(t, "second point", [5]int64(c.Points[1][:5]), [5]int64{56, 0, 1, 0, 1})
		testkit.Equal(t, "p50 is near 100 ms", c.Points[0][5] > 87_500 && c.Points[0][5] < 112_500, true)
		testkit.Equal(t, "the failed call's age", c.Failures[0].Age, 18_000)
		wantIn(t, "^"+c.Failures[0].Report, "^failed after 0s (error of type", "\n  stopped: ")
	})
}

func TestCardShowsLimitsAndThePeriodInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, policy.Policy{Name: "G", Schedule: []policy.Period{
			{From: "22:00", To: "06:00", Limit: &policy.Limit{Concurrency: 2, Queue: 3, Pause: true}},
		}})
		h := Handler([]*policy.Guard{g})
		for range 6 {
			go slowCall(g, "", time.Second, nil)
		}
		synctest.Wait()
		c := poll(t, h, "").Cards[0]
		testkit.Equal(t, "at night", fmt.Sprintln(c.Period, c.Condition, c.Concurrency, c.InFlight, c.Queued, c.Counts[circuit.Limited].Value),
			"22:00–06:00 UTC queueing 2 2 3 1\n")
		time.Sleep(time.Hour)
		callOn(g, "", policy.Throttled(errDown, 8*time.Second))
		testkit.Equal(t, "pause", poll(t, h, "").Cards[0].PausedFor, 8000)
		time.Sleep(6 * time.Hour)
		c = poll(t, h, "").Cards[0]
		testkit.Equal(t, "by day", c.Period+c.Policy[3][1], "off")
	})
}

func TestPolicyInWords(t *testing.T) {
	for want, p := range map[string]policy.Policy{
		"off|off|off|off": {Name: "Bare"},
		"off|2 attempts; waits 1s; holds calls for up to 10s|opens at 3 failures in a row; an answer slower than 5s is a failure; " +
			"1 probe after 1s; that wait doubles up to 4s|off": {
			Name:    "Patient",
			Retry:   policy.Retry{Waits: []time.Duration{time.Second}, Hold: 10 * time.Second},
			Breaker: policy.Breaker{Consecutive: 3, FirstReset: time.Second, Slow: 5 * time.Second},
		},
		"total 30s|4 attempts; backoff 100ms to 10s; budget 100|opens when 50% of at least 5 calls in 5m fail; " +
			"1 probe after 1m|off": rig.NoHold(presets.Default("API")).Policy,
		"off|4 attempts; waits 5m, 15m, 1h; on all errors; reports giving up|off|off": presets.OFSISync(),
		"attempt 1m30s; idle 1h10m|hedges after 50ms|opens at 5 failures in a row within 5m, until that time ends|" +
			"adaptive, up to 1000 at once; 0.5 a second, burst 1; no queue": {
			Name:    "Rest",
			Timeout: policy.Timeout{Attempt: 90 * time.Second, Idle: 70 * time.Minute},
			Retry:   policy.Retry{Attempts: 1, HedgeAfter: 50 * time.Millisecond},
			Breaker: policy.Breaker{Alert: true, Consecutive: 5},
			Limit:   policy.Limit{Adaptive: true, Rate: 0.5, Queue: -1},
		},
	} {
		var got []string
		for _, s := range poll(t, Handler([]*policy.Guard{rig.Guard(t, p)}), "").Cards[0].Policy {
			got = append(got, s[1])
		}
		testkit.Equal(t, p.Name, strings.Join(got, "|"), want)
	}
}

func TestPagesFilterAndKeptCards(t *testing.T) {
	g := crowd(t, 50)
	callOn(g, host(42), errDown)
	h := Handler([]*policy.Guard{g})
	seen := map[string]bool{}
	for page := range 3 {
		for _, c := range poll(t, h, fmt.Sprint("page=", page)).Cards {
			seen[c.Key] = true
		}
	}
	testkit.Equal(t, "circuits on three pages", len(seen), 50)
	last := poll(t, h, "page=9223372036854775807")
	testkit.Equal(t, "a page past the end", fmt.Sprint(last.Page, len(last.Cards)), "2 10")

	found := poll(t, h, "filter=CRAWL+0007")
	testkit.Equal(t, "filtered", order(found), "Crawlerhost-0007.example=closed")
	testkit.Equal(t, "the census ignores the filter", fmt.Sprint(found.Census), "[{open 1 0 true} {closed 49 0 false}]")

	testkit.Equal(t, "by condition", order(poll(t, h, "filter=is:open+example")), "Crawlerhost-0042.example=open")

	kept := poll(t, h, "keep=nobody&keep="+last.Cards[0].ID).Cards
	testkit.Equal(t, "cards", len(kept), pageSize+1)
	testkit.Equal(t, "the kept card", kept[pageSize].ID, last.Cards[0].ID)
}

func TestPollIsSmallHoweverManyCircuits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := crowd(t, circuit.MaxCircuits)
		for range trail.MaxPoints {
			for i := range pageSize {
				go slowCall(g, host(i), time.Second, nil)
			}
			time.Sleep(trail.PointSpan)
		}
		guards := []*policy.Guard{g}
		for range 1000 {
			guards = append(guards, crowd(t, 0))
		}
		if size := get(Handler(guards), "/?get=live").Body.Len(); size > 64<<10 {
			t.Errorf("one poll is %d bytes", size)
		}
	})
}

// BenchmarkPoll measures the costly case: every circuit has had a failure, so
// its history must be read, and that history is full.
func BenchmarkPoll(b *testing.B) {
	for _, circuits := range []int{10, 1000, circuit.MaxCircuits} {
		b.Run(fmt.Sprint("circuits=", circuits), func(b *testing.B) {
			g := rig.Guard(b, rig.NoHold(presets.Default("Crawler")).Policy)
			g.ForceOpen() // a refusal is the one outcome that can be given a time in the past
			for age := trail.MaxPoints - 1; age > 0; age-- {
				then := time.Now().Add(-time.Duration(age) * trail.PointSpan)
				for i := range circuits {
					_ = circuit.Of(g).Find(b.Context(), then, host(i), "", nil).Admit(b.Context(), then, circuit.Of(g).Settings(), nil, new(circuit.Pass))
				}
			}
			g.Release()
			for i := range circuits {
				callOn(g, host(i), errDown)
			}
			h := Handler([]*policy.Guard{g})
			b.ReportAllocs()
			var size int
			for b.Loop() {
				size = get(h, "/?get=live").Body.Len()
			}
			b.ReportMetric(float64(size), "bytes/poll")
		})
	}
}
