package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/riverqueue/river"

	"github.com/holdfast/holdfast/internal/writecheck"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// longestWait keeps a wait that a vendor names from looking like a message that is set aside.
const longestWait = 31 * 24 * time.Hour

var errUnheard = errors.New("outbox: Ask returned no error, but the vendor did not answer its last call")

// A run takes one message one step further. Its methods leave the result in p, and return how
// long the message waits if it is neither done nor set aside. A run either sends or asks, never
// both, so that what Ask found is stored before anything is sent because of it.
type run[T any] struct {
	*Queue[T]
	job     *river.Job[envelope]
	began   time.Time
	p       progress
	ownKeys []string
	args    T
	err     error // of Send or Ask
}

func (r *run[T]) step(ctx context.Context) time.Duration {
	p := &r.p
	if err := json.Unmarshal([]byte(r.job.Args.Args), &r.args); err != nil {
		r.err, p.Detail = err, fmt.Sprintf("its arguments do not fit a %T", r.args)
		return r.setAside(Failed)
	}
	switch {
	case ctx.Err() != nil:
		return 0
	case p.Tries >= r.kind.Attempts:
		return r.setAside(Failed)
	case p.Doubt == mustAsk:
		return r.ask(ctx)
	case r.expired() && p.Doubt == noDoubt:
		return r.setAside(Expired)
	case r.expired():
		return r.askLater()
	case p.Doubt == crashed:
		if trusted, err := r.habits.trusted(ctx); err != nil {
			return r.wait(time.Time{})
		} else if !trusted {
			return r.askLater()
		}
	}
	return r.send(ctx)
}

func (r *run[T]) send(ctx context.Context) time.Duration {
	p, check := &r.p, r.newCheck()
	sendCtx, report := policy.ContextWithReport(transport.ContextWithKey(ctx, fmt.Sprint(r.job.Args.Nonce, "-", p.Round)))
	r.err = r.box.contain(sendCtx, r.box.cfg.Timeout, func(ctx context.Context) error {
		return r.kind.Send(writecheck.With(ctx, func(w writecheck.Write) error { return check.check(ctx, w) }), r.args)
	})
	f := facts{err: r.err, calls: report.Calls(), effect: report.Effect()}
	check.fill(&f)
	v := judge(f)
	if v.unseen {
		r.noteUnseen(ctx, len(f.calls) == 0)
	}
	if p.Done = v.ending == succeeded; p.Done {
		return 0
	}
	p.Detail, p.TookKeyed, p.TookUnkeyed = v.detail, p.TookKeyed || v.tookKeyed, p.TookUnkeyed || v.tookUnkeyed
	if v.doubt != noDoubt {
		p.suspect(v.doubt, r.began)
	}
	switch {
	case errors.Is(r.err, errAbandoned): // no answer of the vendor's could be final
		p.suspect(mustAsk, r.began)
		p.Detail = "Send ignored the end of its context, and may still be running"
		return r.setAside(InDoubt)
	case p.Doubt == mustAsk, p.Doubt != noDoubt && v.ending == rejected: // a refusal says nothing of earlier runs
		return r.askLater()
	case v.ending == rejected:
		return r.setAside(Refused)
	case v.ending == broken:
		p.Tries++
	}
	return r.wait(v.notBefore)
}

func (r *run[T]) newCheck() *writeCheck {
	c := &writeCheck{
		doubt: r.p.Doubt, since: r.p.Since, margin: r.box.cfg.recoverAfter(), noteKeyed: r.habits.noteKeyed,
		saveKeys: func(ctx context.Context, keys []string) error {
			_, err := r.box.store.JobUpdate(ctx, r.job.ID, &river.JobUpdateParams{Output: keys})
			return err
		},
	}
	if c.doubt != noDoubt {
		c.ownKeys = r.ownKeys
	}
	return c
}

func (r *run[T]) noteUnseen(ctx context.Context, noCalls bool) {
	if noCalls {
		r.warn.Do(func() {
			r.box.cfg.Logger.WarnContext(ctx, "outbox saw no call from Send: pass its context to the SDK, or to ClientFor", "kind", r.kind.Name)
		})
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.box.cfg.grace())
	defer cancel()
	r.habits.noteUnseen(ctx)
}

// askLater is for a message that only the vendor or a person can clear of doubt.
func (r *run[T]) askLater() time.Duration {
	if r.p.Doubt = mustAsk; r.kind.Ask == nil {
		return r.setAside(InDoubt)
	}
	return r.kind.AskAfter
}

func (r *run[T]) ask(ctx context.Context) time.Duration {
	p := &r.p
	if r.kind.Ask == nil { // it had one when the doubt arose
		return r.setAside(InDoubt)
	}
	ctx, report := policy.ContextWithReport(ctx)
	since, took := p.Since, false
	r.err = r.box.contain(ctx, r.box.cfg.Timeout, func(ctx context.Context) (err error) {
		took, err = r.kind.Ask(ctx, r.args, since)
		return err
	})
	calls := report.Calls()
	// An SDK's iterator makes a failure look like an empty list, and so may a fallback.
	if r.err == nil && len(calls) > 0 && unheard(calls[len(calls)-1]) && (!took || calls[len(calls)-1].FellBack) {
		r.err = errUnheard
	}
	if r.err != nil {
		v := judge(facts{err: r.err, calls: calls, effect: report.Effect()})
		if !slices.ContainsFunc(calls, func(c policy.Call) bool { return c.Transient }) && v.ending != passing {
			p.Tries++
			p.Detail = "Ask could not tell whether it took effect"
		}
		return r.wait(v.notBefore)
	}
	if p.Done = took; took {
		return 0
	}
	if p.Doubt = noDoubt; p.TookKeyed {
		p.Doubt = keyedWrites
	}
	if p.TookUnkeyed || r.expired() {
		return r.setAside(Expired)
	}
	p.Tries++
	return r.wait(time.Time{})
}

// wait returns the time until the message's next run. notBefore may be zero.
func (r *run[T]) wait(notBefore time.Time) time.Duration {
	first := r.box.cfg.Backoff
	wait := r.p.backoff(first)
	if named := time.Until(notBefore); named > 0 {
		wait = min(named, longestWait) + jitter(first)
	}
	if left := time.Until(r.job.Args.Expires); left > 0 && !r.p.Resent {
		wait = min(wait, left)
	}
	return wait
}

func (r *run[T]) expired() bool {
	expires := r.job.Args.Expires
	return !r.p.Resent && !expires.IsZero() && !time.Now().Before(expires)
}

// setAside gives ifHarmless as the reason, unless the message may have had an effect.
func (r *run[T]) setAside(ifHarmless Reason) time.Duration {
	p := &r.p
	if p.Aside = p.reason(ifHarmless); p.Aside != InDoubt && p.Aside != Unfinished {
		p.Round++ // under the old key, a vendor would answer a resend with its old refusal
	}
	return 0
}
