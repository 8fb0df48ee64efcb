package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/gate"
)

const (
	// MaxParts is the most parts that one circuit keeps.
	MaxParts = 1024
	// partMemory is how long a part that has no calls is kept after its last failure.
	partMemory = 5 * time.Minute
	sweepEvery = 10 * time.Second
)

// A part is some of a circuit's calls that have failed lately: those of one route, of one
// credential, of both, or all of them. Each part is held, and opened, by itself. The lock of
// its table guards it.
type part struct {
	label Label
	name  string
	route string // in words

	started     uint64 // numbers its attempts
	streak      streak
	spread      spread // of its failed attempts
	callSpread  spread // of its failed calls
	longWait    longWait
	failedCalls int // since the last success
	lastFailure time.Time
	closedAt    uint64  // the value of parts.closings when its breaker last closed
	outage      *outage // nil unless the vendor looks down for these calls

	gate    *gate.Gate    // nil until it is first held
	waiting int           // calls in gate
	breaker *namedBreaker // nil until it is first needed, and for the part of all calls

	listed      bool      // by the store, so it must be kept
	pausedUntil time.Time // by the fleet
}

// parts is a circuit's table of parts. It is empty, and no call takes its lock, while the
// circuit has no recent failure. No breaker may be called under that lock.
type parts struct {
	inUse    atomic.Bool
	started  atomic.Uint64 // numbers the circuit's attempts
	closings atomic.Uint64 // of any of its breakers
	restarts atomic.Uint64 // of the circuit's breaker, when last looked at

	mu        sync.Mutex
	byLabel   map[Label]*part
	waiting   int            // calls in the gates of all parts
	byTenant  map[string]int // those of them that have limits of their own
	announced *outage        // the hold that has been reported, if it is still on
	failures  []failure      // the circuit's latest failed calls
	swept     time.Time
}

// find returns the parts that cover l, widest first. Some may be nil.
func (t *parts) find(l Label) (found [groupsOfLabel]*part) {
	groups := l.groups()
	for i, group := range groups {
		if slices.Index(groups[:], group) == i { // a label with a zero has fewer groups
			found[i] = t.byLabel[group]
		}
	}
	return found
}

// add returns the part for l, making it if need be. It returns nil if there is no room.
func (t *parts) add(now time.Time, l Label, route string) *part {
	if p := t.byLabel[l]; p != nil {
		return p
	}
	if len(t.byLabel) >= MaxParts && !t.evict(now) && l != (Label{}) {
		return nil
	}
	if t.byLabel == nil {
		t.byLabel = map[Label]*part{}
	}
	// Attempts under way were numbered by the circuit, so the part counts on from there.
	p := &part{label: l, name: l.describe(route), route: route, started: t.started.Load(), lastFailure: now}
	t.byLabel[l] = p
	t.inUse.Store(true)
	return p
}

// evict makes room by dropping one of the few parts that it happens to look at.
func (t *parts) evict(now time.Time) bool {
	looked := 0
	for _, p := range t.byLabel {
		if p.label != (Label{}) && !p.listed && p.outage == nil && p.idle(now) && (!p.shut() || now.Sub(p.lastFailure) > partMemory) {
			t.remove(p)
			return true
		}
		if looked++; looked == 16 {
			break
		}
	}
	return false
}

func (t *parts) remove(p *part) {
	if p.listed {
		return
	}
	if p.breaker != nil && p.breaker.shared != nil {
		p.breaker.shared.Drop()
	}
	if delete(t.byLabel, p.label); len(t.byLabel) == 0 {
		t.byLabel = nil
		t.inUse.Store(false)
	}
}

// sweep drops, now and then, the parts that have had no failure for a long time.
func (t *parts) sweep(now time.Time, rule *breaker.Rule) {
	if now.Sub(t.swept) < sweepEvery {
		return
	}
	t.swept = now
	for _, p := range t.byLabel {
		memory := partMemory
		if p.shut() {
			memory += rule.Reset + rule.Window
		}
		if p.idle(now) && now.Sub(p.lastFailure) > memory && (p.outage == nil || p.outage != t.announced) {
			t.remove(p)
		}
	}
}

// idle reports whether no call waits for p, and none would be slowed by its ramp.
func (p *part) idle(now time.Time) bool {
	return p.waiting == 0 && (p.gate == nil || p.outage != nil || !p.gate.Holds(now))
}

// shut reports whether p's own breaker is open or half-open.
func (p *part) shut() bool { return p.breaker != nil && !p.breaker.Closed() }

func (t *parts) anyShut() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.byLabel {
		if p.shut() {
			return true
		}
	}
	return false
}
