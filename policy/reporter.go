package policy

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/trail"
)

const (
	listenerPatience = 100 * time.Millisecond
	// giveUpPatience is long because a job exits next, and its alert must be out by then.
	giveUpPatience = time.Minute
	// maxBacklog has room for every circuit to open, refuse, half-open and close at once.
	maxBacklog = 4 * circuit.MaxCircuits
	// maxLogLines is how many events a guard logs within logPeriod.
	maxLogLines = 60
	logPeriod   = time.Minute
)

// A reporter carries one guard's events to its log and its listeners. Each has a
// queue of its own, so one that blocks or panics does not affect the others.
type reporter struct {
	name      string
	logger    *slog.Logger // nil is the default logger of the moment
	listeners []listener

	mu         sync.Mutex // keeps the order the same in every queue
	logQueue   queue
	debugQueue queue
	periodEnd  time.Time // when logged starts again from zero
	logged     int
	leftOut    map[circuit.EventKind]int // nil if no line awaits being summed up
}

type listener struct {
	hear  func(name string, e circuit.Event)
	queue *queue
}

// A queue runs its deliveries one at a time, in order. The reporter's lock guards it.
type queue struct {
	waiting  []delivery
	running  bool
	panicked bool // the first panic has been logged
}

// A delivery is one call of a listener or of the logger.
type delivery struct {
	run    func()
	gaveUp bool
	done   chan struct{}
}

func newReporter(name string, logger *slog.Logger, listeners []func(string, circuit.Event)) *reporter {
	r := &reporter{name: name, logger: logger}
	for _, hear := range listeners {
		r.listeners = append(r.listeners, listener{hear, new(queue)})
	}
	return r
}

func (r *reporter) Refusal(key, part string, until time.Time) error {
	return &OpenError{Name: r.name, Circuit: key, Part: part, Until: until}
}

func (r *reporter) Held(key, part, cause string, notBefore time.Time) error {
	return &HeldError{Name: r.name, Circuit: key, Part: part, Cause: cause, NotBefore: notBefore}
}

func (r *reporter) Overload(key, reason string, until time.Time) error {
	return &LimitError{Name: r.name, Circuit: key, Reason: reason, Until: until}
}

func (r *reporter) Debugging(ctx context.Context) bool {
	defer func() { _ = recover() }() // a logger that panics wants nothing
	return r.slog().Enabled(ctx, slog.LevelDebug)
}

// Debug has a queue of its own, so that a flood of stories pushes out no event.
func (r *reporter) Debug(record trail.Record) {
	r.mu.Lock()
	keepingUp := len(r.debugQueue.waiting) < 2
	done := r.enqueue(&r.debugQueue, delivery{run: func() {
		r.slog().Debug("call ended", "name", r.name, "call", publicCall(&record))
	}})
	r.mu.Unlock()
	if keepingUp && !record.Observed {
		awaitAll([]chan struct{}{done}, listenerPatience)
	}
}

func (r *reporter) Publish(e circuit.Event) (await func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	gaveUp := e.Kind == circuit.GaveUp
	var awaited []chan struct{}
	send := func(q *queue, run func()) {
		// The caller does not wait for a queue that has fallen behind, or under Observe, unless it gave up.
		keepingUp := len(q.waiting) < 2
		done := r.enqueue(q, delivery{run: run, gaveUp: gaveUp})
		if (keepingUp && !e.Observed) || gaveUp {
			awaited = append(awaited, done)
		}
	}
	toLog := !e.Logged && r.mayLog(e.Kind)
	if toLog {
		send(&r.logQueue, func() { r.log(e) })
	}
	for _, l := range r.listeners {
		send(l.queue, func() { l.hear(r.name, e) })
	}
	patience := listenerPatience
	if gaveUp {
		patience = giveUpPatience
	}
	return func() { awaitAll(awaited, patience) }
}

func awaitAll(deliveries []chan struct{}, patience time.Duration) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for _, done := range deliveries {
		select {
		case <-done:
		case <-timer.C:
			return
		}
	}
}

// enqueue adds d to q, and returns a channel that closes once d has run. A full
// queue drops its oldest delivery, or d if that would save a GaveUp.
func (r *reporter) enqueue(q *queue, d delivery) chan struct{} {
	d.done = make(chan struct{})
	if len(q.waiting) >= maxBacklog {
		if q.waiting[0].gaveUp && !d.gaveUp {
			return d.done
		}
		q.waiting = q.waiting[1:]
	}
	q.waiting = append(q.waiting, d)
	if !q.running {
		q.running = true
		go r.deliverNext(q)
	}
	return d.done
}

// deliverNext runs one delivery and starts a new goroutine for the next, so a
// listener that panics or ends its goroutine stops nothing.
func (r *reporter) deliverNext(q *queue) {
	r.mu.Lock()
	d := q.waiting[0]
	q.waiting = q.waiting[1:]
	r.mu.Unlock()
	defer func() {
		v := recover()
		r.mu.Lock()
		defer r.mu.Unlock()
		if v != nil && !q.panicked && q != &r.logQueue && q != &r.debugQueue {
			q.panicked = true
			r.note(slog.LevelError, "holdfast listener panicked", "type", fmt.Sprintf("%T", v))
		}
		close(d.done)
		q.running = len(q.waiting) > 0
		if q.running {
			go r.deliverNext(q)
		} else {
			q.waiting = nil
		}
	}()
	d.run()
}

// note logs a line that is not an event. It goes through the queue because the
// logger may panic or block. The caller holds the lock.
func (r *reporter) note(level slog.Level, message string, args ...any) {
	r.enqueue(&r.logQueue, delivery{run: func() {
		r.slog().Log(context.Background(), level, message, append([]any{"name", r.name}, args...)...)
	}})
}

// mayLog reports whether an event fits in this period's lines, and counts it if
// not. Give-ups and policy changes always fit. The caller holds the lock.
func (r *reporter) mayLog(kind circuit.EventKind) bool {
	if kind == circuit.GaveUp || kind == circuit.Updated {
		return true
	}
	now := time.Now()
	if !now.Before(r.periodEnd) {
		r.periodEnd, r.logged = now.Add(logPeriod), 0
	}
	if r.logged < maxLogLines {
		r.logged++
		return true
	}
	if r.leftOut == nil {
		r.leftOut = map[circuit.EventKind]int{}
		r.note(slog.LevelWarn, "too many events, pausing the log", "until", r.periodEnd)
		time.AfterFunc(r.periodEnd.Sub(now), r.logLeftOut)
	}
	r.leftOut[kind]++
	return false
}

func (r *reporter) logLeftOut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	var counts []any
	for _, kind := range slices.Sorted(maps.Keys(r.leftOut)) {
		counts = append(counts, string(kind), r.leftOut[kind])
	}
	r.leftOut = nil
	r.note(slog.LevelWarn, "events left out of the log", counts...)
}

func (r *reporter) slog() *slog.Logger { return cmp.Or(r.logger, slog.Default()) }

// logLines has the level and the message of each kind of event.
var logLines = map[circuit.EventKind]struct {
	level   slog.Level
	message string
}{
	circuit.Opened:             {slog.LevelError, "circuit opened"},
	circuit.HalfOpened:         {slog.LevelInfo, "circuit half-open"},
	circuit.Closed:             {slog.LevelInfo, "circuit recovered"},
	circuit.Refused:            {slog.LevelWarn, "circuit open, refusing calls"},
	circuit.GaveUp:             {slog.LevelError, "gave up"},
	circuit.Updated:            {slog.LevelInfo, "policy updated"},
	circuit.Holding:            {slog.LevelWarn, "vendor down, holding calls"},
	circuit.HoldEnded:          {slog.LevelInfo, "hold ended"},
	circuit.BudgetSpent:        {slog.LevelError, "many circuits failing, retries stopped"},
	circuit.StoreDown:          {slog.LevelWarn, "store unavailable, circuits are local"},
	circuit.StoreUp:            {slog.LevelInfo, "store recovered, circuits are shared"},
	circuit.StoreUnreadable:    {slog.LevelWarn, "unreadable value in store, discarded"},
	circuit.StoreMisconfigured: {slog.LevelWarn, "store is misconfigured"},
}

func (r *reporter) log(e circuit.Event) {
	level, message := logLines[e.Kind].level, cmp.Or(e.Message, logLines[e.Kind].message)
	attrs := []slog.Attr{slog.String("name", r.name)}
	attrs = append(attrs, nonEmpty(slog.String("circuit", e.Circuit), slog.String("part", e.Part), slog.String("cause", e.Cause))...)
	if !e.Until.IsZero() {
		attrs = append(attrs, slog.Time("until", e.Until))
	}
	switch {
	case e.Kind == circuit.Opened && e.Old:
		level, message = slog.LevelInfo, cmp.Or(e.Message, "circuit already open")
	case e.Kind == circuit.Closed, e.Kind == circuit.HoldEnded:
		attrs = append(attrs, totals(e)...)
	case e.Kind == circuit.Updated:
		attrs[len(attrs)-1].Key = "changes"
	case e.Kind == circuit.GaveUp:
		attrs = append(attrs, slog.Int("attempts", e.Attempts))
	}
	if e.Observed {
		// Nothing was done to any call, so no one should be woken.
		level, message, attrs = min(level, slog.LevelWarn), "only observing: "+message, append(attrs, slog.Bool("observed", true))
	}
	r.slog().LogAttrs(context.Background(), level, message, attrs...)
}

func nonEmpty(attrs ...slog.Attr) []slog.Attr {
	return slices.DeleteFunc(attrs, func(a slog.Attr) bool { return a.Value.String() == "" })
}

// totals returns what the line that ends an outage says of it.
func totals(e circuit.Event) []slog.Attr {
	n := e.Totals
	attrs := []slog.Attr{
		slog.Int64("refused", n.Refused), slog.Int64("held", n.Held), slog.Int64("saved", n.Saved), slog.Int64("lost", n.Lost),
		slog.Duration("lasted", e.Lasted.Round(time.Millisecond)),
	}
	if e.Observed {
		attrs = append(attrs, slog.Int64("refused_succeeded", n.RefusedSucceeded))
	}
	return attrs
}
