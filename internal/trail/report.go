package trail

import "sync"

// MaxReported is the most calls that a Report keeps.
const MaxReported = 16

// A Report is the records of the latest calls that were made under one context.
type Report struct {
	mu      sync.Mutex
	records []*Story
	omitted int
	effect  Effect // of those omitted
}

// Add adds a call that has begun.
func (r *Report) Add(rec *Story) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.records) == MaxReported {
		oldest := r.records[0].Record()
		r.effect = max(r.effect, oldest.wholeEffect())
		if !oldest.Ended {
			r.effect = max(r.effect, PerhapsEffect) // it will not be heard from again
		}
		r.omitted++
	}
	r.records = appendBounded(r.records, rec, MaxReported)
}

// wholeEffect is r's Effect, allowing for a write that a fallback took over.
func (r *Record) wholeEffect() Effect {
	if !r.Reads && r.FellBack {
		return max(r.Effect, PerhapsEffect)
	}
	return r.Effect
}

// Read returns the calls that are kept, oldest first, how many came before them, and the
// greatest effect of them all.
func (r *Report) Read() (calls []Record, omitted int, effect Effect) {
	r.mu.Lock()
	defer r.mu.Unlock()
	effect = r.effect
	for _, rec := range r.records {
		calls = append(calls, rec.Record())
		effect = max(effect, calls[len(calls)-1].wholeEffect())
	}
	return calls, r.omitted, effect
}
