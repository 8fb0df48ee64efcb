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
	buckets []bucket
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
	if failed {
		w.buckets[last].failures++
	}
}

// forgive forgets the failures, and keeps the successes.
func (w *window) forgive() {
	for i := range w.buckets {
		b := &w.buckets[i]
		b.calls, b.failures = b.calls-b.failures, 0
	}
}

func (w *window) expire(now time.Time, r *Rule) {
	w.buckets = slices.DeleteFunc(w.buckets, func(b bucket) bool { return now.Sub(b.start) >= r.Window })
}

func (w *window) tally(now time.Time, r *Rule) Tally {
	w.expire(now, r)
	var t Tally
	for _, b := range w.buckets {
		t.Calls += b.calls
		t.Failures += b.failures
	}
	return t
}
