package trail

import (
	"math/bits"
	"slices"
	"time"
)

const (
	maxCauses = 4
	// Of the last 32 results, failedRun in a row show that all calls fail, and manyFailed that some do.
	failedRun, manyFailed = 8, 4
)

// A Cause is one way in which a circuit's attempts have failed, or been throttled.
type Cause struct {
	Text      string
	Throttled bool
	Last      time.Time
	Route     string // on which it was last met
}

// Results are what a circuit's latest successful calls and failed attempts say.
type Results struct {
	// GoodBegan is when the latest call to begin, of those that succeeded, did so. GoodEnded is when
	// one last ended. Both are zero if none has.
	GoodBegan, GoodEnded time.Time
	Causes               []Cause // latest first
	failed               uint32  // a bit for each, with the latest lowest
}

// Succeeded notes a call that ended well. Here an update may be lost to another.
func (h *History) Succeeded(began time.Time, took time.Duration) {
	age := int64(began.Sub(h.born)) + 1
	if age > h.goodBegan.Load() {
		h.goodBegan.Store(age)
	}
	h.goodEnded.Store(max(age+int64(took), 1))
	if failed := h.failed.Load(); failed != 0 {
		h.failed.Store(failed << 1)
	}
}

// AttemptFailed notes an attempt that failed, or was throttled.
func (h *History) AttemptFailed(c Cause) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failed.Store(h.failed.Load()<<1 | 1)
	h.causes = slices.DeleteFunc(h.causes, func(old Cause) bool { return old.Text == c.Text })
	h.causes = appendBounded(h.causes, c, maxCauses)
}

// Recovered sets aside the failures so far, whose outage is over.
func (h *History) Recovered() { h.failed.Store(0) }

// Results returns the latest.
func (h *History) Results() Results {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := Results{Causes: slices.Clone(h.causes), failed: h.failed.Load()}
	slices.Reverse(r.Causes)
	if ended := h.goodEnded.Load(); ended > 0 {
		r.GoodBegan, r.GoodEnded = h.born.Add(time.Duration(h.goodBegan.Load()-1)), h.born.Add(time.Duration(ended-1))
	}
	return r
}

// AllFail reports whether the latest attempt failed, and so did many before it, or all for a while.
func (r *Results) AllFail(now time.Time) bool {
	run := bits.TrailingZeros32(^r.failed)
	return run >= failedRun || (run > 0 && now.Sub(r.GoodEnded) >= RecentSpan)
}

// SomeFail reports whether many attempts have failed, and that has not stopped.
func (r *Results) SomeFail(now time.Time) bool {
	return bits.OnesCount32(r.failed) >= manyFailed && (r.failed&1 == 1 || now.Sub(r.Causes[0].Last) < PointSpan)
}
