package circuit

import (
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/trail"
)

// Health says whether calls are succeeding now.
type Health uint8

// The kinds of Health, which policy.Health describes.
const (
	Unknown Health = iota
	Working
	Impaired
	Failing
)

func (h Health) String() string { return [...]string{"unknown", "working", "impaired", "failing"}[h] }

// and returns the health of two circuits together.
func (h Health) and(other Health) Health {
	if h == Unknown || other == Unknown || h == other {
		return max(h, other)
	}
	return Impaired
}

// hungAttempts are more than a few slow requests would explain.
const hungAttempts = 4

// health goes by the circuit's outages, and where there are none, by its latest results.
func (c *CircuitSnapshot) health(now time.Time) Health {
	var trouble time.Time // when the latest began
	if c.Overdue.Attempts >= hungAttempts && c.Overdue.Slowest > 0 {
		trouble = c.Overdue.Since
	}
	for _, o := range c.Outages {
		// Under Observe an open breaker refuses nothing, so the results say more than it does.
		if o.Spread.After(trouble) && (o.State == breaker.Closed || !c.Settings.Observe) {
			trouble = o.Spread
		}
	}
	results, inTrouble := &c.Results, !trouble.IsZero()
	switch {
	case c.Whole == breaker.Open && !c.Settings.Observe:
		return Failing
	case c.State != breaker.Open && c.Counts.UnderWay() == 0 && now.Sub(c.LastCall) >= trail.MaxPoints*trail.PointSpan:
		return Unknown
	case inTrouble && results.GoodBegan.After(trouble) && now.Sub(results.GoodEnded) < trail.RecentSpan:
		return Impaired
	case inTrouble, results.AllFail(now):
		return Failing
	case results.SomeFail(now):
		return Impaired
	case results.GoodEnded.IsZero(), len(c.Past) > 0 && results.GoodEnded.Before(c.Past[0].Began):
		return Unknown
	default:
		return Working
	}
}
