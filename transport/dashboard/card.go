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
	Terms     []string        `json:"terms"` // by which a frozen page filters, with About
	About     string          `json:"about"`
	Partly    bool            `json:"partly"` // only some of its calls have its state
	Observing bool            `json:"observing"`
	ByFile    bool            `json:"byFile"`
	Sharing   circuit.Sharing `json:"sharing"`
	Forced    bool            `json:"forced"` // closed
	NextTry   int64           `json:"nextTry"`
	GiveUp    int64           `json:"giveUp"`

	Doing    string `json:"doing"`
	Affected []line `json:"affected,omitempty"`
	Notes    []line `json:"notes,omitempty"`
	Past     []line `json:"past,omitempty"`

	UnderWay    int64 `json:"underWay"` // and neither held nor queued
	Held        int   `json:"held"`
	Concurrency int   `json:"concurrency"`
	InFlight    int   `json:"inFlight"`
	Queued      int   `json:"queued"`
	PausedFor   int64 `json:"pausedFor"`
	// How many calls a press of Force open would end, on the circuit and on its guard.
	Waiting      int `json:"waiting"`
	GuardWaiting int `json:"guardWaiting"`

	Breaker   bool    `json:"breaker"`
	Alert     bool    `json:"alert"` // it closes with no probe
	Threshold float64 `json:"threshold"`
	Period    string  `json:"period"`
	Policy    []line  `json:"policy"`

	Counts   []count   `json:"counts"`
	Points   []point   `json:"points"`
	Failures []failure `json:"failures"` // newest first
}

// A line is a term, and what is said of it.
type line [2]string

// A point is a trail.Point in few bytes: its slot on the chart, then
// successes, failures, ignored, rejects, and p50 and p99 in microseconds.
type point [7]int64

// A failure is the report of a call that failed, and when that ended.
type failure struct {
	Time   time.Time `json:"time"`
	Age    int64     `json:"age"`
	Report string    `json:"report"`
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
	history := e.guard.inner().History(e.key)
	points := history.Points(now)
	left := func(end time.Time) int64 { return max(end.Sub(now).Milliseconds(), 0) }
	s := story{e, now}
	nextTry, giveUp := s.next()
	v := card{
		ID: e.id(), GuardID: e.guard.id, Name: e.guard.label, Key: visible(e.key), Peers: len(e.peers),
		Condition: e.condition.String(), Terms: e.condition.terms(), About: e.about(), Partly: s.partly(),
		Observing: settings.Observe, ByFile: c.ByFile, Sharing: c.Sharing, Forced: c.Forced == circuit.ForcedClosed,
		NextTry: left(nextTry), GiveUp: left(giveUp),

		Doing: s.doing(), Affected: s.affected(), Notes: s.notes(), Past: s.past(),

		UnderWay: c.Counts.UnderWay() - int64(c.Held+c.Limits.Queued), Held: c.Held,
		Concurrency: c.Limits.Concurrency, InFlight: c.Limits.InFlight, Queued: c.Limits.Queued, PausedFor: left(c.Limits.PausedUntil),

		Breaker: settings.Breaker.On(), Alert: settings.Breaker.Alert, Threshold: settings.Breaker.FailureRate,
		Period: settings.Period, Policy: describe(settings),

		Counts: countsOf(c), Points: make([]point, 0, len(points)), Failures: []failure{},
	}
	v.Waiting, v.GuardWaiting = e.waiting()
	for _, p := range points {
		if p.Start.After(now) {
			break // it began during this poll
		}
		slot := trail.MaxPoints - 1 - int64(now.Sub(p.Start)/trail.PointSpan)
		v.Points = append(v.Points, point{slot, p.Successes, p.Failures, p.Ignored, p.Rejects, p.P50.Microseconds(), p.P99.Microseconds()})
	}
	for _, r := range slices.Backward(history.Failures()) {
		ended := r.Began.Add(r.Took)
		v.Failures = append(v.Failures, failure{ended.UTC(), now.Sub(ended).Milliseconds(), reportOf(&r)})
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
