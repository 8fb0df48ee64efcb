package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/testkit"
)

const mostReported = 20

// A ledger is what callers and servers both know of the run.
type ledger struct {
	seed       uint64
	noise      string
	entries    []entry // by call
	violations atomic.Int64
}

type entry struct {
	attempts, effects atomic.Int32
	opened, closed    atomic.Int32 // request bodies
	unsafe            bool
	notSent           bool // the caller was told so of a write
	confirmed         bool // the caller got a 200 from the server
}

func newLedger(calls int, seed uint64) *ledger {
	return &ledger{seed: seed, noise: testkit.Noise(128 << 10), entries: make([]entry, calls)}
}

// dice returns the same numbers for the same call and purpose.
func (l *ledger) dice(id, purpose int) *rand.Rand {
	return rand.New(rand.NewPCG(l.seed, uint64(id)<<8|uint64(purpose))) //nolint:gosec // neither is negative
}

// The purposes of dice. Those from firstAttempt on are for a call's attempts.
const (
	forCaller = iota
	forUpload
	forDownload
	firstAttempt
)

// text returns a call's request or response body: mostly short, sometimes long.
func (l *ledger) text(id, purpose int) string {
	dice, most := l.dice(id, purpose), 512
	if dice.IntN(50) == 0 {
		most = len(l.noise) / 2
	}
	return l.noise[dice.IntN(len(l.noise)/2):][:2+dice.IntN(most-2)]
}

func (l *ledger) violate(format string, args ...any) {
	if l.violations.Add(1) <= mostReported {
		fmt.Fprintf(os.Stderr, "violation: "+format+"\n", args...)
	}
}

// audit checks each call, once the servers have stopped.
func (l *ledger) audit() {
	for id := range l.entries {
		e := &l.entries[id]
		switch effects := e.effects.Load(); {
		case e.unsafe && effects > 1:
			l.violate("call %d took effect %d times", id, effects)
		case e.notSent && effects > 0:
			l.violate("call %d took effect, and was said not to be sent", id)
		case e.confirmed && effects == 0:
			l.violate("call %d succeeded without taking effect", id)
		case e.opened.Load() != e.closed.Load():
			l.violate("call %d had %d request bodies, and %d closes", id, e.opened.Load(), e.closed.Load())
		}
	}
}
