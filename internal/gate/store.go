package gate

import "time"

// A Store keeps limits that a fleet shares. Only Ask may block.
type Store interface {
	// Ask returns nil if there is no answer in time. The question may still have had its effect.
	Ask(q *Question) *Answer
	// Go runs f, which asks, on a new goroutine. The store waits for f before it closes.
	Go(f func())
	// Fleet returns what is known now.
	Fleet() Fleet
}

// A Fleet is what an instance knows of the others.
type Fleet struct {
	Instances int  // lately seen, with this one
	Reachable bool // the store is worth asking
	Closed    bool // it never will be again
	// Rejoining says that an outage has just ended, and others may not have noticed.
	Rejoining bool
}

// A Question asks that attempts may start, and tells what has changed since the last.
type Question struct {
	Sender string // the gate
	Serial int64  // rises with each of its questions
	Config Config // with the Concurrency of the fleet
	Wants  []Want // in order
	// Ahead is how far off a start counts as now, so that the round trips leave no gaps.
	Ahead      time.Duration
	BookedCost float64 // of the sender's starts that are further off

	Held       int // places in use, before the Wants
	SurePlaces int // the most places to hold while the store is New

	Born    int64   // of the record from which the sender knows of spending; zero if it knows of none
	Known   []Spend // that spending, if the record was Lost
	Owed    []Spend // without the store; At counts from now, and so is negative
	Refunds []Spend
}

// A Want is one waiting attempt.
type Want struct {
	Cost     float64
	Waited   time.Duration
	Patience time.Duration // the longest wait for the rate that is of use to it
}

// An Answer lets the first of a Question's Wants start. Its times are microseconds on the store's clock.
type Answer struct {
	// Lost says that the record is not the one that was Born. Nothing was done.
	Lost bool
	// New says that the store may just have lost its data, and with it the places in use.
	New bool

	Now        int64
	Starts     []int64
	Denial     Denial // of the next Want
	NextInLine bool   // the next free place is kept for that Want
	Others     int    // places that other gates hold

	Taken float64 // of the burst
	Spent []Spend // of the quota
	Born  int64
}

// A Denial is the reason why a Want was not met.
type Denial string

// The reasons.
const (
	NoRate     Denial = "rate"
	NoPlace    Denial = "place"
	Recovering Denial = "recovering" // the Want would go beyond SurePlaces
)
