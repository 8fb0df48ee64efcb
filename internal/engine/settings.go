package engine

import (
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/scope"
)

// Settings is a valid policy with its defaults filled in. It never changes.
type Settings struct {
	Total, Attempt, Idle, Stream scope.Timeout
	FirstEvent                   scope.Timeout
	Retry                        Retry
	Breaker                      breaker.Rule
	Observe                      bool
	Warning                      string
	Limit                        gate.Config
	Period                       string // the scheduled period that these are for; empty outside any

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

// A Plan gives the Settings for any moment.
type Plan struct {
	Usual *Settings
	// Scheduled returns the Settings of any moment, which change only on the minute. It is nil
	// if they are always the Usual.
	Scheduled func(time.Time) *Settings
	// Match returns the pattern of a request's route, or "". It is nil if there are no routes.
	Match func(*http.Request) string
	// Source is the policy.Policy behind the plan, a type that this package cannot name.
	Source any
}

// At returns the Settings in force at now.
func (p *Plan) At(now time.Time) *Settings {
	if p.Scheduled == nil {
		return p.Usual
	}
	return p.Scheduled(now)
}
