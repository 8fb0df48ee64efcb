package dashboard

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
)

// A card is what the page shows of one circuit. Spans of time are milliseconds
// from the poll, so that the viewer's clock plays no part.
type card struct {
	ID        string         `json:"id"`
	GuardID   string         `json:"guardId"`
	Name      string         `json:"name"`
	Key       string         `json:"key"`
	Peers     int            `json:"peers"`
	Condition string         `json:"condition"`
	Forced    bool           `json:"forced"`
	Sharing   engine.Sharing `json:"sharing"`
	OpenFor   int64          `json:"openFor"`

	UnderWay    int64 `json:"underWay"` // and not queued
	Concurrency int   `json:"concurrency"`
	InFlight    int   `json:"inFlight"`
	Queued      int   `json:"queued"`
	PausedFor   int64 `json:"pausedFor"`

	Breaker   bool      `json:"breaker"`
	Alert     bool      `json:"alert"` // it closes with no probe
	Threshold float64   `json:"threshold"`
	Period    string    `json:"period"`
	Policy    []setting `json:"policy"`

	Counts      []count      `json:"counts"`
	Minute      tally        `json:"minute"`
	Points      []point      `json:"points"`
	Transitions []transition `json:"transitions"` // newest first
}

// A point is an engine.Point in few bytes: its slot on the chart, then
// successes, failures, ignored, rejects, and p50 and p99 in microseconds.
type point [7]int64

type transition struct {
	Time  time.Time `json:"time"`
	Age   int64     `json:"age"`
	To    string    `json:"to"`
	Cause string    `json:"cause"`
}

type count struct {
	Label string `json:"label"`
	Value int64  `json:"value"`
}

func countsOf(n *engine.Counts) (counts []count) {
	for i, counter := range engine.Counters {
		counts = append(counts, count{counter.Label, n[i]})
	}
	return counts
}

func newCard(e entry, now time.Time) card {
	c, settings := e.circuit, e.guard.engine().Settings()
	points, transitions := e.guard.engine().History(e.key)
	left := func(end time.Time) int64 { return max(end.Sub(now).Milliseconds(), 0) }
	v := card{
		ID: e.id(), GuardID: e.guard.id, Name: e.guard.label, Key: visible(e.key), Peers: e.peers,
		Condition: e.condition.String(), Forced: c.Forced != engine.Released, Sharing: c.Sharing, OpenFor: left(c.Until),

		UnderWay: underWay(c), Concurrency: c.Limits.Concurrency, InFlight: c.Limits.InFlight, Queued: c.Limits.Queued,
		PausedFor: left(c.Limits.PausedUntil),

		Breaker: settings.Breaker.On(), Alert: settings.Breaker.Alert, Threshold: settings.Breaker.FailureRate,
		Period: settings.Period, Policy: describe(settings),

		Counts: countsOf(&c.Counts), Minute: tallySince(now.Add(-time.Minute), points),
		Points: make([]point, 0, len(points)), Transitions: []transition{},
	}
	for _, p := range points {
		if p.Start.After(now) {
			break // it began during this poll
		}
		slot := engine.MaxPoints - 1 - int64(now.Sub(p.Start)/engine.PointSpan)
		v.Points = append(v.Points, point{slot, p.Successes, p.Failures, p.Ignored, p.Rejects, p.P50.Microseconds(), p.P99.Microseconds()})
	}
	for _, t := range slices.Backward(transitions) {
		v.Transitions = append(v.Transitions, transition{t.Time.UTC(), now.Sub(t.Time).Milliseconds(), t.To.String(), visible(t.Cause)})
	}
	return v
}
