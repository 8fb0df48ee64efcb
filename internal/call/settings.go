package call

import (
	"cmp"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/gate"
)

// MaxRetryAfter is the longest that a vendor can pause all calls, or delay one that has no deadline.
const MaxRetryAfter = time.Minute

// Settings is a valid policy with its defaults filled in. It never changes.
type Settings struct {
	Total, Attempt, Idle, Stream, FirstEvent Timeout

	Retry   Retry
	Breaker breaker.Rule
	Limit   gate.Config
	Observe bool
	Warning string
	Period  string // the scheduled period that these are for; empty outside any

	Routes map[string]*Settings // by pattern; nil in a route's own

	// These are set only in a route's.
	Route      string
	Repeatable bool
	OwnLimit   bool
}

// Retry mirrors policy.Retry, which describes the fields.
type Retry struct {
	Attempts     int
	Base         time.Duration
	Max          time.Duration
	Waits        []time.Duration
	MinTime      time.Duration
	MinTimeShare float64
	Budget       int
	AllErrors    bool
	ReportGiveUp bool
	HedgeAfter   time.Duration
	Hold         time.Duration
}

// For returns the settings of the route with the given pattern, or s if there is none.
func (s *Settings) For(pattern string) *Settings {
	return cmp.Or(s.Routes[pattern], s)
}

// MinTime returns Retry.MinTime, cut to fit Total.
func (s *Settings) MinTime() time.Duration {
	retry, total := &s.Retry, s.Total.After
	switch {
	case total > 0 && retry.MinTimeShare > 0:
		return min(retry.MinTime, time.Duration(math.Round(retry.MinTimeShare*float64(total))))
	case total > 0 && retry.MinTime >= total:
		return total / 2
	default:
		return retry.MinTime
	}
}
