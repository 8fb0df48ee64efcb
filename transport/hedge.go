package transport

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// hedges reports whether a second attempt may race this request's first.
func (x *exchange) hedges() bool {
	return x.call.Settings.Retry.HedgeAfter > 0 && x.repeatable && x.upload.tape == nil && x.upload.replayable() &&
		!x.call.Probing() && x.keyed.Header["Upgrade"] == nil && len(x.original.Trailer) == 0
}

// A race is an attempt and its hedge. The attempt runs on the caller's
// goroutine, so a call that needs no hedge starts no other.
type race struct {
	x            *exchange
	first, hedge racer
	winner       atomic.Pointer[racer]
	hedgeDone    chan struct{}
	hedgePanic   any
}

type racer struct {
	sending
	cancel context.CancelFunc
	ran    bool
}

func (x *exchange) race(ctx context.Context) engine.Verdict {
	if x.attempts == 1 {
		x.call.EarnHedge()
	}
	r := &race{x: x, hedgeDone: make(chan struct{})}
	r.run(ctx)
	if r.hedgePanic != nil {
		httpx.Discard(r.first.resp)
		panic(r.hedgePanic)
	}
	winner, loser := &r.first, &r.hedge
	if won := r.winner.Load(); won == loser || (won == nil && loser.ran && !winner.conclusive()) {
		winner, loser = loser, winner
	}
	httpx.Discard(loser.resp)
	loser.cancel()
	v := x.judge(&winner.sending)
	v.NoEffect = v.NoEffect && (!loser.ran || loser.hadNoEffect())
	return v
}

// run returns when both racers have. The winner's context ends with the call.
func (r *race) run(ctx context.Context) {
	firstCtx, cancelFirst := context.WithCancel(ctx)
	hedgeCtx, cancelHedge := context.WithCancel(ctx)
	r.first.cancel, r.hedge.cancel = cancelFirst, cancelHedge
	timer := time.AfterFunc(r.x.call.Settings.Retry.HedgeAfter, func() { r.runHedge(hedgeCtx) })
	defer func() {
		panicking := !r.first.ran
		if panicking {
			cancelHedge()
		}
		if !timer.Stop() {
			<-r.hedgeDone
		}
		if panicking {
			httpx.Discard(r.hedge.resp)
		}
	}()
	r.finish(&r.first, &r.hedge, r.x.sendOnce(firstCtx, r.x.upload.take()))
}

func (r *race) runHedge(ctx context.Context) {
	defer close(r.hedgeDone)
	defer func() { r.hedgePanic = recover() }() // for the caller's goroutine to raise
	if ctx = r.x.call.Hedge(ctx); ctx == nil {
		return
	}
	if body, ok := r.x.upload.fresh(); ok {
		if sent := r.x.sendOnce(ctx, body); !sent.refused() {
			r.finish(&r.hedge, &r.first, sent)
		}
	}
}

// finish records a racer's result, and stops its rival if that settles the race.
// An error status settles it only for a read: for a write it may be the rival's
// doing, such as a 409 for a key that is in use.
func (r *race) finish(own, rival *racer, s sending) {
	own.sending, own.ran = s, true
	if s.err != nil {
		return
	}
	status := s.resp.StatusCode
	wins := status < http.StatusBadRequest ||
		(r.x.harmless() && status < http.StatusInternalServerError && status != http.StatusRequestTimeout && own.conclusive())
	if wins && r.winner.CompareAndSwap(nil, own) {
		rival.cancel()
	}
	if status >= http.StatusBadRequest {
		httpx.ReadAhead(&r.x.call, s.resp) // the rival may use up the call's time
	}
}

// conclusive reports whether s speaks for the request, rather than saying that
// this one attempt was turned away.
func (s *sending) conclusive() bool {
	return !s.hadNoEffect() && (s.resp == nil || s.resp.StatusCode != http.StatusConflict)
}

func (s *sending) hadNoEffect() bool {
	if s.err != nil {
		return s.neverLeft()
	}
	return s.resp.StatusCode == http.StatusTooManyRequests
}
