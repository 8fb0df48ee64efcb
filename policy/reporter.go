package policy

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
)

const (
	listenerPatience = 100 * time.Millisecond
	// giveUpPatience is long because a job exits next, and its alert must be out by then.
	giveUpPatience = time.Minute
	maxBacklog     = 1024
)

// A reporter carries one guard's events to its log and its listeners. Each has a
// mailbox of its own, so one that blocks holds up no other.
type reporter struct {
	name      string
	logger    *slog.Logger // nil is the default logger of the moment
	mu        sync.Mutex   // keeps the order the same in every mailbox
	mailboxes []*mailbox
}

type mailbox struct {
	receive  func(name string, e engine.Event)
	backlog  []letter
	draining bool
	panicked bool
}

type letter struct {
	event     engine.Event
	delivered chan struct{}
}

func newReporter(name string, logger *slog.Logger, listeners []func(string, engine.Event)) *reporter {
	r := &reporter{name: name, logger: logger}
	r.mailboxes = []*mailbox{{receive: r.log}}
	for _, listener := range listeners {
		r.mailboxes = append(r.mailboxes, &mailbox{receive: listener})
	}
	return r
}

func (r *reporter) Refusal(circuit string, until time.Time) error {
	return &OpenError{Name: r.name, Circuit: circuit, Until: until}
}

func (r *reporter) Overload(circuit, reason string) error {
	return &LimitError{Name: r.name, Circuit: circuit, Reason: reason}
}

func (r *reporter) Publish(e engine.Event) (await func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var receipts []chan struct{}
	for _, m := range r.mailboxes {
		l := letter{event: e, delivered: make(chan struct{})}
		// A mailbox that has fallen behind is waited for only when it must be.
		if len(m.backlog) < 2 || e.Kind == engine.GaveUp {
			receipts = append(receipts, l.delivered)
		}
		if len(m.backlog) >= maxBacklog {
			m.backlog = m.backlog[1:]
		}
		m.backlog = append(m.backlog, l)
		if !m.draining {
			m.draining = true
			go r.drain(m)
		}
	}
	patience := listenerPatience
	if e.Kind == engine.GaveUp {
		patience = giveUpPatience
	}
	return func() { awaitAll(receipts, patience) }
}

func awaitAll(receipts []chan struct{}, patience time.Duration) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for _, delivered := range receipts {
		select {
		case <-delivered:
		case <-timer.C:
			return
		}
	}
}

// drain delivers the next letter, and hands the rest to a new goroutine: that
// way a listener that panics or ends its goroutine stops nothing.
func (r *reporter) drain(m *mailbox) {
	r.mu.Lock()
	l := m.backlog[0]
	m.backlog = m.backlog[1:]
	r.mu.Unlock()
	defer func() {
		// The log's own mailbox is first, and cannot report on itself.
		if v := recover(); v != nil && !m.panicked && m != r.mailboxes[0] {
			m.panicked = true
			r.slog().Error("holdfast listener panicked", "name", r.name, "type", fmt.Sprintf("%T", v))
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		close(l.delivered)
		if m.draining = len(m.backlog) > 0; m.draining {
			go r.drain(m)
		} else {
			m.backlog = nil
		}
	}()
	m.receive(r.name, l.event)
}

func (r *reporter) slog() *slog.Logger { return cmp.Or(r.logger, slog.Default()) }

func (r *reporter) log(name string, e engine.Event) {
	if e.Logged {
		return
	}
	attrs := []slog.Attr{slog.String("name", name)}
	if e.Circuit != "" {
		attrs = append(attrs, slog.String("circuit", e.Circuit))
	}
	if e.Cause != "" {
		attrs = append(attrs, slog.String("cause", e.Cause))
	}
	if !e.Until.IsZero() {
		attrs = append(attrs, slog.Time("until", e.Until))
	}
	level, message := slog.LevelInfo, ""
	switch e.Kind {
	case engine.Opened:
		level, message = slog.LevelError, "circuit opened"
	case engine.HalfOpened:
		message = "circuit half-open"
	case engine.Closed:
		message, attrs = "circuit recovered", append(attrs, slog.Int64("refused", e.Refused))
	case engine.Refused:
		level, message = slog.LevelWarn, "circuit open, refusing calls"
	case engine.Updated:
		message = "policy updated"
		attrs[len(attrs)-1].Key = "changes"
	case engine.StoreDown:
		level, message = slog.LevelWarn, "store unavailable, circuits are local"
	case engine.StoreUp:
		message = "store recovered, circuits are shared"
	case engine.StoreUnreadable:
		level, message = slog.LevelWarn, "unreadable value in store, discarded"
	case engine.GaveUp:
		level, message, attrs = slog.LevelError, "gave up", append(attrs, slog.Int("attempts", e.Attempts))
	}
	r.slog().LogAttrs(context.Background(), level, cmp.Or(e.Message, message), attrs...)
}
