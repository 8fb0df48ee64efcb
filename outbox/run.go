package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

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
	job   *river.Job[envelope]
	lease *lease
	p     progress
	args  T
	err   error // of Send or Ask
}

func (r *run[T]) step(ctx context.Context) time.Duration {
	p := &r.p
	if p.Tries >= r.kind.Attempts { // before any code of the user's, which may be what crashes
		return r.setAside(Failed)
	}
	r.args, r.err = decodeArgs[T](r.job.Args.Args)
	if r.err != nil {
		p.Detail = r.err.Error()
		return r.setAside(Failed)
	}
	if p.Slow {
		if !r.takeSlowPlace(ctx) {
			return r.wait(time.Time{})
		}
		defer func() { <-r.slowRuns }()
	}
	trusted := false
	if p.Doubt == crashed {
		habits, err := r.habits.read(ctx)
		if err != nil {
			return r.wait(time.Time{})
		}
		trusted = habits.trusted()
		p.MaybeKeyed = p.MaybeKeyed || habits.Keyed
	}
	switch {
	case ctx.Err() != nil:
		return 0
	case r.lease.left() <= 0:
		p.Detail = "its time was over before it began: the process was frozen, or its clock is ahead of the database's"
		return r.wait(time.Time{})
	case r.expired() && (p.Doubt == noDoubt || p.Asked || r.kind.AtLeastOnce):
		return r.setAside(Expired)
	case r.kind.AtLeastOnce:
		return r.send(ctx)
	case p.Doubt == mustAsk:
		return r.ask(ctx)
	case r.expired(), p.Doubt == crashed && !trusted:
		return r.askLater()
	default:
		return r.send(ctx)
	}
}

// takeSlowPlace keeps half of the workers from messages whose receivers say nothing until time runs out.
func (r *run[T]) takeSlowPlace(ctx context.Context) bool {
	select {
	case r.slowRuns <- struct{}{}:
		return true
	case <-time.After(r.box.cfg.slow() / 8): // enough for a place to come free once they answer again
	case <-ctx.Done():
	}
	return false
}

// call runs Send or Ask for what is left of the lease, and returns the report of its calls.
func (r *run[T]) call(ctx context.Context, f func(context.Context) error) *policy.Report {
	ctx, report := policy.ContextWithReport(writecheck.WithoutHolds(r.lease.guard(ctx)))
	began := time.Now()
	r.err = r.box.contain(ctx, r.lease.left(), func(ctx context.Context) error {
		if r.lease.left() <= 0 {
			return NotYet(errLate)
		}
		return f(ctx)
	})
	r.lease.returned.Store(!errors.Is(r.err, errAbandoned))
	r.p.Slow = r.err != nil && time.Since(began) > r.box.cfg.slow()
	return report
}

func (r *run[T]) send(ctx context.Context) time.Duration {
	p, check, args := &r.p, r.newCheck(), r.args
	report := r.call(transport.ContextWithKey(ctx, fmt.Sprint(r.job.Args.Nonce, "-", p.Round)), func(ctx context.Context) error {
		return r.kind.Send(writecheck.With(ctx, func(w writecheck.Write) error { return check.check(ctx, w) }), args)
	})
	f := facts{err: r.err, calls: report.Calls(), effect: report.Effect()}
	p.OwnKeys = check.fill(&f)
	v := judge(f)
	// A run that was cut short can fail in odd ways, which say nothing of how its kind is sent.
	cutShort := r.err != nil && (ctx.Err() != nil || r.lease.left() <= 0)
	if v.unseen && !cutShort {
		r.noteUnseen(ctx, len(f.calls) == 0)
	}
	if v.ending == succeeded {
		p.Done = true
		return 0
	}
	abandoned := errors.Is(r.err, errAbandoned)
	if abandoned {
		v.doubt, v.detail = mustAsk, "Send ignored the end of its context, and may still be running"
	}
	r.learn(v)
	switch {
	case r.kind.AtLeastOnce && (abandoned || errors.Is(r.err, errPanic)):
		p.Tries++
	case abandoned: // no answer of the vendor's could be final
		return r.setAside(InDoubt)
	case r.mustAsk(v.ending, f.stopped != nil):
		return r.askLater()
	case f.stopped != nil:
		return r.setAside(InDoubt)
	case v.ending == rejected, v.ignoredRefusal:
		return r.setAside(Refused)
	case v.ending == broken:
		p.Tries++
	}
	return r.wait(v.notBefore)
}

// learn adds what a run that did not succeed may have done.
func (r *run[T]) learn(v verdict) {
	p := &r.p
	p.Detail = v.detail
	p.MaybeKeyed = p.MaybeKeyed || v.maybeKeyed
	p.TookKeyed = p.TookKeyed || v.tookKeyed
	p.TookUnkeyed = p.TookUnkeyed || v.tookUnkeyed
	if v.doubt != noDoubt {
		p.suspect(v.doubt, r.lease.began)
	}
	p.HalfDone = p.HalfDone || v.halfDone
}

// mustAsk reports whether only Ask can take the message further, after a Send that ended so.
func (r *run[T]) mustAsk(end ending, stopped bool) bool {
	p := &r.p
	if r.kind.AtLeastOnce {
		return false
	}
	// A refusal says nothing of earlier runs.
	return p.Doubt == mustAsk || (end == rejected && (p.Doubt != noDoubt || stopped) && !p.Asked)
}

func (r *run[T]) newCheck() *writeCheck {
	c := &writeCheck{lease: r.lease, earlier: r.p, atLeastOnce: r.kind.AtLeastOnce, noteKeyed: r.habits.noteKeyed}
	c.saveKeys = func(ctx context.Context, keys []string) error {
		p := c.earlier
		p.OwnKeys = keys
		running := r.change(rivertype.JobStateRunning, r.job.ScheduledAt)
		running.Progress = &p
		return r.box.recorder.record(ctx, running)
	}
	if !r.p.Since.IsZero() {
		c.ownKeys = r.p.OwnKeys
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
	r.p.Doubt = mustAsk
	if r.kind.Ask == nil || r.p.HalfDone { // Ask could find the half that was done
		return r.setAside(InDoubt)
	}
	return r.kind.AskAfter
}

func (r *run[T]) ask(ctx context.Context) time.Duration {
	p := &r.p
	if r.kind.Ask == nil { // it had one when the doubt arose
		return r.setAside(InDoubt)
	}
	since, args, took := cmp.Or(p.Before.Since, p.Since), r.args, false
	report := r.call(ctx, func(ctx context.Context) (err error) {
		took, err = r.kind.Ask(ctx, args, since)
		return err
	})
	calls := report.Calls()
	// An SDK's iterator makes a failure look like an empty list, and so may a fallback.
	if last := lastOf(calls); r.err == nil && len(calls) > 0 && unheard(last) && (!took || last.FellBack) {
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
	if took {
		p.Done = true
		return 0
	}
	// Ask may speak of only the last of several writes. Those with keys still need their keys.
	p.Doubt, p.Asked = noDoubt, true
	if p.MaybeKeyed {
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
	p.Aside = p.reason(ifHarmless)
	if p.Aside.harmless() && p.Since.IsZero() && p.Before.Since.IsZero() {
		p.Round++ // under the old key, a vendor would answer a resend with its old refusal
	}
	return 0
}
