package dashboard

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/trail"
)

// A card is what the page shows of one circuit. Spans of time are milliseconds
// from the poll, so that the viewer's clock plays no part.
type card struct {
	ID        string          `json:"id"`
	GuardID   string          `json:"guardId"`
	Name      string          `json:"name"`
	Key       string          `json:"key"`
	Peers     int             `json:"peers"`
	Condition string          `json:"condition"`
	Terms     []string        `json:"terms"`  // by which a frozen page filters
	Partly    bool            `json:"partly"` // only some of its calls have its state
	Observing bool            `json:"observing"`
	ByFile    bool            `json:"byFile"`
	Sharing   circuit.Sharing `json:"sharing"`
	OpenFor   int64           `json:"openFor"`

	Doing    string `json:"doing"`
	Affected []line `json:"affected,omitempty"`
	Causes   []line `json:"causes,omitempty"`

	UnderWay    int64 `json:"underWay"` // and neither held nor queued
	Held        int   `json:"held"`
	Concurrency int   `json:"concurrency"`
	InFlight    int   `json:"inFlight"`
	Queued      int   `json:"queued"`
	PausedFor   int64 `json:"pausedFor"`

	Breaker   bool    `json:"breaker"`
	Alert     bool    `json:"alert"` // it closes with no probe
	Threshold float64 `json:"threshold"`
	Period    string  `json:"period"`
	Policy    []line  `json:"policy"`

	Counts      []count      `json:"counts"`
	Minute      tally        `json:"minute"`
	Points      []point      `json:"points"`
	Transitions []transition `json:"transitions"` // newest first
	Failures    []failure    `json:"failures"`    // newest first
}

// A line is a term, and what is said of it.
type line [2]string

// A point is an trail.Point in few bytes: its slot on the chart, then
// successes, failures, ignored, rejects, and p50 and p99 in microseconds.
type point [7]int64

// A tally sums the calls of several points.
type tally struct {
	Successes int64 `json:"successes"`
	Failures  int64 `json:"failures"`
	Ignored   int64 `json:"ignored"`
	Rejects   int64 `json:"rejects"`
}

func lastMinute(points []trail.Point, now time.Time) (t tally) {
	for _, p := range points {
		if now.Sub(p.Start) <= trail.RecentSpan {
			t = tally{t.Successes + p.Successes, t.Failures + p.Failures, t.Ignored + p.Ignored, t.Rejects + p.Rejects}
		}
	}
	return t
}

type moment struct {
	Time time.Time `json:"time"`
	Age  int64     `json:"age"`
}

func momentOf(t, now time.Time) moment { return moment{t.UTC(), now.Sub(t).Milliseconds()} }

type transition struct {
	moment
	To       string `json:"to"`
	Cause    string `json:"cause"`
	Part     string `json:"part,omitempty"`
	Observed bool   `json:"observed,omitempty"`
}

// A failure is the report of a call that failed, and when that ended.
type failure struct {
	moment
	Report string `json:"report"`
}

type count struct {
	Label string `json:"label"`
	Value int64  `json:"value"`
}

// imagined are the counters that under Observe count what would have been done.
var imagined = []circuit.Counter{circuit.Rejects, circuit.Timeouts, circuit.Retries, circuit.Limited, circuit.Held}

func countsOf(c *circuit.CircuitSnapshot) []count {
	counts := make([]count, len(circuit.Counters))
	for i, counter := range circuit.Counters {
		counts[i] = count{counter.Label, c.Counts[i]}
	}
	if c.Settings.Observe {
		for _, i := range imagined {
			counts[i].Label += " (would be)"
		}
	}
	return counts
}

func newCard(e entry, now time.Time) card {
	c, settings := e.circuit, e.circuit.Settings
	points, transitions := e.guard.inner().History(e.key).Recent(now)
	left := func(end time.Time) int64 { return max(end.Sub(now).Milliseconds(), 0) }
	s := story{e, now, lastMinute(points, now), transitions}
	v := card{
		ID: e.id(), GuardID: e.guard.id, Name: e.guard.label, Key: visible(e.key), Peers: e.peers,
		Condition: e.condition.String(), Terms: e.condition.terms(), Partly: s.partly(),
		Observing: settings.Observe, ByFile: c.ByFile, Sharing: c.Sharing, OpenFor: left(c.Until),

		Doing: s.doing(), Affected: s.affected(), Causes: s.causes(),

		UnderWay: c.Counts.UnderWay() - int64(c.Held+c.Limits.Queued), Held: c.Held,
		Concurrency: c.Limits.Concurrency, InFlight: c.Limits.InFlight, Queued: c.Limits.Queued, PausedFor: left(c.Limits.PausedUntil),

		Breaker: settings.Breaker.On(), Alert: settings.Breaker.Alert, Threshold: settings.Breaker.FailureRate,
		Period: settings.Period, Policy: describe(settings),

		Counts: countsOf(c), Minute: s.minute, Points: make([]point, 0, len(points)), Transitions: []transition{}, Failures: []failure{},
	}
	for _, p := range points {
		if p.Start.After(now) {
			break // it began during this poll
		}
		slot := trail.MaxPoints - 1 - int64(now.Sub(p.Start)/trail.PointSpan)
		v.Points = append(v.Points, point{slot, p.Successes, p.Failures, p.Ignored, p.Rejects, p.P50.Microseconds(), p.P99.Microseconds()})
	}
	for _, t := range slices.Backward(transitions) {
		v.Transitions = append(v.Transitions, transition{momentOf(t.Time, now), t.To.String(), visible(t.Cause), visible(t.Part), t.Observed})
	}
	for _, r := range slices.Backward(e.guard.inner().History(e.key).Failures()) {
		v.Failures = append(v.Failures, failure{momentOf(r.Began.Add(r.Took), now), reportOf(&r)})
	}
	return v
}

// reportOf leaves out the guard's name, which is on the card.
func reportOf(r *trail.Record) string {
	lines := strings.Split(strings.TrimLeft(strings.TrimPrefix(r.String(), strconv.Quote(r.Guard)), ": "), "\n")
	for i, text := range lines {
		lines[i] = visible(text)
	}
	return strings.Join(lines, "\n")
}
