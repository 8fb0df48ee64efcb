package breaker

import (
	"slices"
	"time"
)

// Buckets is how many parts a window has. An outcome is forgotten with its
// bucket: up to a twentieth of the window early, never late.
const Buckets = 20

// window counts outcomes by when they ended. gobreaker's own counts go by when a
// call began, and could not survive a change of policy.
type window struct {
	buckets  []bucket
	run      int
	runStart time.Time
}

type bucket struct {
	start           time.Time
	calls, failures int
}

func (w *window) add(now time.Time, r *Rule, failed bool) {
	last := len(w.buckets) - 1
	if last < 0 || now.Sub(w.buckets[last].start) >= r.Window/Buckets {
		w.expire(now, r)
		w.buckets = append(w.buckets, bucket{start: now})
		last = len(w.buckets) - 1
	}
	w.buckets[last].calls++
	if !failed {
		w.run = 0
		return
	}
	w.buckets[last].failures++
	if w.run == 0 || (r.Alert && now.Sub(w.runStart) >= r.Window) {
		w.run, w.runStart = 0, now
	}
	w.run++
}

// forgive forgets the failures, and keeps the successes.
func (w *window) forgive() {
	for i := range w.buckets {
		b := &w.buckets[i]
		b.calls, b.failures = b.calls-b.failures, 0
	}
	w.run = 0
}

func (w *window) expire(now time.Time, r *Rule) {
	w.buckets = slices.DeleteFunc(w.buckets, func(b bucket) bool { return now.Sub(b.start) >= r.Window })
}

func (w *window) tally(now time.Time, r *Rule) Tally {
	w.expire(now, r)
	t := Tally{Run: w.run, RunAge: now.Sub(w.runStart)}
	for _, b := range w.buckets {
		t.Calls += b.calls
		t.Failures += b.failures
	}
	return t
}
