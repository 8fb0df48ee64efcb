package outage

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// down returns a bench on which everything is held, and so many calls that wait there.
func down(t *testing.T, calls int) (b *bench, waiting []*attempt) {
	b = newBench(t)
	b.send(unreachable, numbered(4, "GET /items/#")...)
	for _, request := range numbered(calls, "GET /items/new#") {
		waiting = append(waiting, b.arrive(request, hold))
	}
	return b, waiting
}

func TestTheProbeIsTheCallLeastLikeTheFailures(t *testing.T) {
	for want, others := range map[string][]string{
		"GET /items/9":  {"GET /items/1", "GET /items/2"},
		"GET /orders/9": {"GET /items/9", "GET /items/1"},
		"GET /items/8":  {"POST /items/8"}, // which differs more, but is not safe
	} {
		b := newBench(t)
		b.send(unavailable, "GET /items/1", "POST /a/1", "PUT /b/2", "GET /items/2")
		var waiting []*attempt
		for _, request := range slices.Insert(others, 1, want) {
			waiting = append(waiting, b.arrive(request, hold))
		}
		if probe, _ := b.nextProbe(waiting); probe.request != want || !probe.Probe {
			t.Errorf("%s went first, want %s", probe.request, want)
		}
	}
}

func TestProbesSlowDownAsAnOutageLasts(t *testing.T) {
	b, waiting := down(t, 100)
	var gaps []time.Duration
	for began := b.now; b.now.Sub(began) < 20*time.Second; {
		last := b.now
		probe, rest := b.nextProbe(waiting)
		waiting, gaps = rest, append(gaps, b.now.Sub(last))
		b.end(probe, unreachable)
	}
	if !slices.IsSorted(gaps) || gaps[0] != minProbeGap || gaps[len(gaps)-1] != maxProbeGap {
		t.Errorf("the gaps are %v", gaps)
	}
}

func TestCallsResumeByDegrees(t *testing.T) {
	b, waiting := down(t, 200)
	probe, waiting := b.nextProbe(waiting)
	running := []*attempt{probe}
	var widths []int
	for round := range 6 {
		for i, a := range running {
			switch {
			case round != 4:
				b.end(a, served)
			case i < 3: // failures that were under way together halve the width once
				b.end(a, unavailable)
			default:
				b.Leave(b.now, &a.Waiter)
			}
		}
		running, waiting = b.going(waiting)
		widths = append(widths, len(running))
	}
	if !slices.Equal(widths, []int{1, 2, 4, 8, 4, 8}) {
		t.Errorf("the widths are %v", widths)
	}
	b.now = b.now.Add(10 * time.Second)
	if more, _ := b.going(waiting); len(running)+len(more) < 10*widthPerSecond {
		t.Errorf("after 10 s with no answer, only %d more go", len(more))
	}
}

func TestCallsDoNotWaitForAnOutageOlderThanTheirDeadline(t *testing.T) {
	for calls, want := range map[int]Answer{fewWaiting - 2: Wait, 2 * fewWaiting: Down} {
		b, patient := down(t, 1)
		b.now = b.now.Add(5 * time.Second)
		b.going(patient) // it goes as a probe, and so puts off the next
		var late []*attempt
		for _, request := range numbered(calls, "GET /items/late#") {
			late = append(late, b.arrive(request, 2*time.Second))
		}
		b.end(patient[0], unreachable)
		if got := b.poll(late[0]); got != want {
			t.Errorf("with %d waiting, the answer is %d, want %d", calls, got, want)
		}
	}
}

func TestATimeThatTheVendorNamesIsWaitedForOnlyIfItFits(t *testing.T) {
	b := newBench(t)
	b.send(throttled(50*time.Second), numbered(4, "GET /items/#")...)
	named := b.now.Add(50 * time.Second)
	short, long := b.arrive("GET /items/1", hold), b.arrive("GET /items/1", time.Minute)
	if got := b.poll(short); got != Down {
		t.Errorf("a call that cannot wait so long gets %d", got)
	}
	b.now = named.Add(-time.Second)
	if b.nextProbe([]*attempt{long}); !b.now.Equal(named) {
		t.Errorf("the other went %v after that time", b.now.Sub(named))
	}
}

func TestAFullHoldRefusesTheNextCall(t *testing.T) {
	b, waiting := down(t, 1001)
	if b.poll(waiting[999]) != Wait || b.poll(waiting[1000]) != Full || b.Waiting() != 1000 {
		t.Errorf("%d calls wait", b.Waiting())
	}
}

func TestARetryIsNotRefusedByAFullHoldWhileAProbeIsOut(t *testing.T) {
	b, waiting := down(t, 1000)
	b.nextProbe(waiting)
	b.arrive("GET /items/last", hold)
	retry := b.arrive("GET /items/1", hold)
	retry.answer, retry.Failures = Wait, 1
	if got := b.poll(retry); got != Wait {
		t.Errorf("the answer is %d", got)
	}
}

func TestATimeNamedForSomeCallsHoldsOnlyThoseAndOnlyUntilThen(t *testing.T) {
	b := newBench(t)
	b.send(unreachable, "GET /a", "GET /b", "GET /c", "GET /d")
	b.send(throttled(5*time.Second), "GET /items ann")
	named := b.now.Add(5 * time.Second)
	waiting := []*attempt{b.arrive("GET /items ann", time.Minute)}
	for i := range 20 {
		var probe *attempt
		probe, waiting = b.nextProbe(append(waiting, b.arrive(fmt.Sprint("GET /broken/", i, " bob"), time.Minute)))
		if probe.request == "GET /items ann" {
			if i == 0 || b.now.Before(named) || b.now.Sub(named) > 2*maxProbeGap {
				t.Errorf("it was probe %d, and went %v after the time that was named", i, b.now.Sub(named))
			}
			return
		}
		b.end(probe, unavailable)
	}
	t.Error("it never had a turn")
}
