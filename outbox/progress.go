package outbox

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/riverqueue/river/rivertype"
)

// A doubt says what a message's earlier runs may have done. A greater one allows less.
// The numbers are stored.
type doubt int

const (
	noDoubt     doubt = iota // nothing
	keyedWrites              // writes that their vendor recognises: Send may run again
	crashed                  // anything: Send may run again, but make only such writes
	mustAsk                  // something that must not be repeated: Send may not run
)

// progress is what is known of a message between its runs. It is stored in the job's
// metadata, in the same write that ends a run.
type progress struct {
	Saved   time.Time `json:"saved"`   // the end of the last run that did not crash
	Crashes int       `json:"crashes"` // that have been taken into account
	Tries   int       `json:"tries"`   // against Kind.Attempts
	Waits   int       `json:"waits"`
	Round   int       `json:"round"` // part of its idempotency keys
	Resent  bool      `json:"resent"`
	Done    bool      `json:"done"`

	Doubt       doubt     `json:"doubt"`
	Since       time.Time `json:"since"`       // no write that is in doubt left before this
	TookKeyed   bool      `json:"tookKeyed"`   // a write with a key is known to have taken effect
	TookUnkeyed bool      `json:"tookUnkeyed"` // and one without

	Aside  Reason `json:"aside"`
	Detail string `json:"detail"` // of the latest setback
}

const progressKey = "outbox"

type metadata struct {
	Progress progress `json:"outbox"`
	// OwnKeys are the hashes of the idempotency keys that Send chose itself. River calls this
	// the job's output, which is the only part that can be written during a run.
	OwnKeys []string `json:"output"`
}

func readMetadata(job *rivertype.JobRow) (m metadata, err error) {
	err = json.Unmarshal(job.Metadata, &m)
	return m, err
}

// suspect notes what a run that began then may have done.
func (p *progress) suspect(d doubt, began time.Time) {
	if p.Doubt == noDoubt {
		p.Since = began
	}
	p.Doubt = max(p.Doubt, d)
}

// reason returns why a message cannot go on. ifHarmless is for one that has had no effect.
func (p *progress) reason(ifHarmless Reason) Reason {
	switch {
	case p.TookKeyed || p.TookUnkeyed:
		return Unfinished
	case p.Doubt != noDoubt:
		return InDoubt
	default:
		return ifHarmless
	}
}

// backoff returns the next wait, and counts it.
func (p *progress) backoff(first time.Duration) time.Duration {
	p.Waits++
	return jitter(first << min(p.Waits-1, 7))
}

// jitter takes up to half off d.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/2+1) }

// tidy makes text short and fit to store.
func tidy(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), 1000)], "\x00", ""), "")
}
