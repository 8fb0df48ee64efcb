package outage

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MinSilence is the least silence that can count as a failure.
	MinSilence = 2 * time.Second
	// TimesSlower than like requests is an attempt whose silence counts.
	TimesSlower = 10
	// sampleGap spaces the quick answers that are kept, so that a busy circuit pays for few.
	sampleGap   = 10 * time.Millisecond
	samplesKept = 64
	// sampleLife is how long the slowest answer to one request is kept before it is halved.
	sampleLife = 5 * time.Minute
	// manyValues in one segment of paths that are otherwise the same show that it names an item.
	manyValues = 6
)

// A Shape is a request's method and the segments of its path, as short hashes.
type Shape [1 + traitCount - firstSegment]uint16

// ShapeOf returns the Shape of a request.
func ShapeOf(verb, path string) (s Shape) {
	t := Request{Method: verb, Path: path}.Traits()
	t[firstSegment-1] = t[method]
	for i := range s {
		sum := t[firstSegment-1+i]
		s[i] = uint16(sum ^ sum>>32) //nolint:gosec // a hash
	}
	return s
}

// Answers knows how long the vendor has lately taken over each kind of request.
type Answers struct {
	sampled atomic.Int64 // when an answer was last picked, in Unix nanoseconds

	mu      sync.Mutex
	samples []sample // the least recent first
}

type sample struct {
	shape Shape
	took  time.Duration
	at    int64
}

// Pick reports whether an answer that took so long is worth a closer look. Few quick ones are.
func (a *Answers) Pick(now time.Time, took time.Duration) bool {
	picked := TimesSlower*took > MinSilence || time.Duration(now.UnixNano()-a.sampled.Load()).Abs() >= sampleGap
	if picked {
		a.sampled.Store(now.UnixNano())
	}
	return picked
}

// Add notes an answer.
func (a *Answers) Add(now time.Time, shape Shape, took time.Duration) {
	added := sample{shape, max(took, 1), now.UnixNano()}
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.samples, func(s sample) bool { return s.shape == shape }); i >= 0 {
		old := a.samples[i]
		a.samples = slices.Delete(a.samples, i, i+1)
		if added.at-old.at > int64(sampleLife) {
			added.took = max(added.took, old.took/2)
		} else if old.took > added.took {
			added = old
		}
	}
	a.samples = append(a.samples[max(len(a.samples)+1-samplesKept, 0):], added)
}

// Slowest returns the slowest recent answer to requests like one of this shape, or zero if none
// is known. Those have the same shape, but for one segment in which they take many values.
func (a *Answers) Slowest(shape Shape) (slowest time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var values [len(shape)]int
	var slowestBut [len(shape)]time.Duration
	for _, s := range a.samples {
		differences, place := 0, 0
		for i := range shape {
			if s.shape[i] != shape[i] {
				differences, place = differences+1, i
			}
		}
		switch {
		case differences == 0:
			slowest = s.took
		case differences == 1 && place > 0:
			values[place]++
			slowestBut[place] = max(slowestBut[place], s.took)
		}
	}
	for place := range values {
		if values[place] >= manyValues {
			slowest = max(slowest, slowestBut[place])
		}
	}
	return slowest
}

// Silence returns how long an attempt can go unanswered before it counts as a failure, given the
// slowest answer to requests like it.
func Silence(slowest time.Duration) time.Duration { return max(TimesSlower*slowest, MinSilence) }
