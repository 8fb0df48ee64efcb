package outbox

import (
	"cmp"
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
	Saved   time.Time `json:"saved,omitzero"`   // the end of the last run that did not crash
	Crashes int       `json:"crashes,omitzero"` // that have been taken into account
	Tries   int       `json:"tries,omitzero"`   // against Kind.Attempts
	Waits   int       `json:"waits,omitzero"`
	Round   int       `json:"round,omitzero"` // part of its idempotency keys
	Slow    bool      `json:"slow,omitzero"`  // its last run was slow to fail
	Done    bool      `json:"done,omitzero"`

	Doubt doubt `json:"doubt,omitzero"`
	// Since is the earliest that a write can have had an effect; zero if none ever may have. Ask
	// does not clear it, because Ask may speak of only one of the writes.
	Since       time.Time `json:"since,omitzero"`
	Asked       bool      `json:"asked,omitzero"`       // Ask has said no to the latest doubt that needed it
	MaybeKeyed  bool      `json:"maybeKeyed,omitzero"`  // a write with a key may have taken effect
	TookKeyed   bool      `json:"tookKeyed,omitzero"`   // one is known to have
	TookUnkeyed bool      `json:"tookUnkeyed,omitzero"` // and one without a key
	HalfDone    bool      `json:"halfDone,omitzero"`    // and on some run, the last write is known not to have
	OwnKeys     []string  `json:"ownKeys,omitzero"`     // hashes of the idempotency keys that Send chose itself

	Resent bool    `json:"resent,omitzero"`
	Before history `json:"before,omitzero"`

	Aside  Reason `json:"aside,omitzero"`
	Detail string `json:"detail,omitzero"` // of the latest setback
}

// history is what a message had done when it was last resent. A resend allows it to be
// sent again, and forgets no effect.
type history struct {
	Reason Reason    `json:"reason"`
	Since  time.Time `json:"since,omitzero"` // as in progress
	Resent time.Time `json:"resent,omitzero"`
}

// readProgress returns what is stored of job. cancelled says that River was told to cancel it.
func readProgress(job *rivertype.JobRow) (p progress, cancelled bool, err error) {
	if string(job.Metadata) == "{}" { // as on most first runs
		return p, false, nil
	}
	var stored struct {
		Progress  progress        `json:"outbox"`
		OwnKeys   []string        `json:"output"` // where the first release kept them
		Cancelled json.RawMessage `json:"cancel_attempted_at"`
	}
	err = json.Unmarshal(job.Metadata, &stored)
	p = stored.Progress
	if p.OwnKeys == nil {
		p.OwnKeys = stored.OwnKeys
	}
	p.MaybeKeyed = p.MaybeKeyed || p.TookKeyed || p.Doubt == keyedWrites
	if p.Resent && p.Before.Reason == "" {
		p.recallHistory()
	}
	return p, stored.Cancelled != nil, err
}

// recallHistory is for a message that the first release resent, which forgot its effects. That
// began a round each time it set a message aside as harmless, so a missing round shows the others.
func (p *progress) recallHistory() {
	rounds := p.Round
	if p.Aside.harmless() {
		rounds--
	}
	if rounds > 0 {
		return
	}
	p.Round, p.Before.Reason = 0, InDoubt
	if p.Aside != "" {
		p.Aside = p.reason(p.Aside)
	}
}

// resend starts afresh, at the word of a person who gave it then.
func (p *progress) resend(then time.Time) {
	before := history{Reason: p.Aside, Since: cmp.Or(p.Before.Since, p.Since), Resent: then}
	*p = progress{Saved: p.Saved, Crashes: p.Crashes, Round: p.Round, Resent: true, Before: before}
}

// noteCrashes takes into account that so many runs of job have ended with no result.
func (p *progress) noteCrashes(crashes int, job *rivertype.JobRow) {
	if crashes > p.Crashes {
		p.Tries += crashes - p.Crashes // a crash stores nothing, so several may be new
		p.Crashes, p.Detail = crashes, "the process ended while it may have been sending"
		p.suspect(crashed, cmp.Or(p.Saved, job.CreatedAt))
	}
}

// suspect notes what a run that began then may have done.
func (p *progress) suspect(d doubt, began time.Time) {
	p.Since = cmp.Or(p.Since, began)
	p.Doubt = max(p.Doubt, d)
	p.Asked = p.Asked && d == keyedWrites
}

// reason returns why a message cannot go on. ifHarmless is for one that has had no effect.
func (p *progress) reason(ifHarmless Reason) Reason {
	switch before := p.Before.Reason; {
	case p.TookKeyed || p.TookUnkeyed || before == Unfinished:
		return Unfinished
	case p.Doubt != noDoubt || (before != "" && !before.harmless()):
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
