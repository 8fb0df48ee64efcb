package policy

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/invalid"
)

const (
	maxNameBytes = 200
	maxProbes    = 1000
	// maxQuota keeps sums of costs exact, here and in a store.
	maxQuota = 1e15
	// maxDuration keeps all arithmetic on durations far from overflow.
	maxDuration = 365 * 24 * time.Hour
	// minPeriod also catches a number that was given without its unit.
	minPeriod = time.Millisecond
)

// Validate returns nil, or one error that names each wrong field and says why. No duration may
// exceed a year. A timeout or period under 1 ms is taken for a number that lacks its unit, and
// is refused.
func (p Policy) Validate() error {
	problems := &invalid.Error{Name: p.Name}
	switch {
	case strings.TrimSpace(p.Name) == "":
		problems.Add("Name", "must not be empty")
	case len(p.Name) > maxNameBytes:
		problems.Add("Name", "must be at most %d bytes, not %d", maxNameBytes, len(p.Name))
	}
	p.validate(problems)
	return problems.Err()
}

// validate checks all but the name.
func (p Policy) validate(problems *invalid.Error) {
	c := checker{problems: problems}
	p.validateSections(c)
	validateRoutes(c, p.Routes)
	if len(p.Schedule) > maxPeriods {
		c.add("Schedule", "must have at most %d periods, not %d", maxPeriods, len(p.Schedule))
		return
	}
	for i, period := range p.Schedule {
		period.validate(c.within(fmt.Sprintf("Schedule[%d]", i)))
	}
}

func (p Policy) validateSections(c checker) {
	p.Timeout.validate(c.within("Timeout"))
	p.Retry.validate(c.within("Retry"))
	p.Breaker.validate(c.within("Breaker"))
	p.Limit.validate(c.within("Limit"))
}

func (t Timeout) validate(c checker) {
	c.period("Total", t.Total)
	c.period("Attempt", t.Attempt)
	c.period("Idle", t.Idle)
	c.period("Stream", t.Stream)
	c.period("FirstEvent", t.FirstEvent)
	if t.Total > 0 && t.Attempt > t.Total {
		c.add("Attempt", "must not exceed Total (%v), but is %v", t.Total, t.Attempt)
	}
}

func (r Retry) validate(c checker) {
	c.count("Attempts", r.Attempts)
	c.duration("Base", r.Base)
	c.duration("Max", r.Max)
	c.duration("MinTime", r.MinTime)
	if !(r.MinTimeShare >= 0 && r.MinTimeShare <= 1) { // NaN fails both
		c.add("MinTimeShare", "must be from 0 to 1 (0.5 is half), not %v", r.MinTimeShare)
	}
	c.period("HedgeAfter", r.HedgeAfter)
	c.period("Hold", r.Hold)
	for i, wait := range r.Waits {
		c.duration(fmt.Sprintf("Waits[%d]", i), wait)
	}
	if r.Max > 0 && r.Base > r.Max {
		c.add("Base", "must not exceed Max (%v), but is %v", r.Max, r.Base)
	}
}

func (b Breaker) validate(c checker) {
	if !(b.FailureRate >= 0 && b.FailureRate <= 1) { // NaN fails both
		c.add("FailureRate", "must be from 0 to 1 (0.5 is half), not %v", b.FailureRate)
	}
	c.count("MinCalls", b.MinCalls)
	c.count("Consecutive", b.Consecutive)
	c.period("Window", b.Window)
	c.period("Reset", b.Reset)
	c.period("FirstReset", b.FirstReset)
	c.period("Slow", b.Slow)
	if b.Reset > 0 && b.FirstReset > b.Reset {
		c.add("FirstReset", "must not exceed Reset (%v), but is %v", b.Reset, b.FirstReset)
	}
	if b.Probes < 0 || b.Probes > maxProbes {
		c.add("Probes", "must be from 0 to %d, not %d", maxProbes, b.Probes)
	}
	switch {
	case b.Alert:
		if b.Consecutive == 0 {
			c.add("Consecutive", "must be set for the Alert rule")
		}
		if b.FailureRate != 0 {
			c.add("FailureRate", "must be zero for the Alert rule, not %v", b.FailureRate)
		}
	case b != Breaker{} && b.FailureRate == 0 && b.Consecutive == 0:
		c.add("FailureRate", "or Consecutive must be set, or the circuit never opens; to turn the breaker off, clear the whole section")
	}
}

func (l Limit) validate(c checker) {
	c.count("Concurrency", l.Concurrency)
	c.count("Burst", l.Burst)
	c.period("Per", l.Per)
	switch {
	case l.Rate < 0 || math.IsNaN(l.Rate) || math.IsInf(l.Rate, 0):
		c.add("Rate", "must be a number of attempts a second, not %v", l.Rate)
	case l.Per > 0 && l.Rate == 0:
		c.add("Per", "must be zero without a Rate, not %v", l.Per)
	case l.Per > 0 && (l.Rate != math.Floor(l.Rate) || l.Rate > maxQuota):
		c.add("Rate", "must be a whole number up to %v with Per, not %v", maxQuota, l.Rate)
	}
	switch {
	case l.Burst > 0 && l.Rate == 0:
		c.add("Burst", "must be zero without a Rate, not %d", l.Burst)
	case l.Burst > 0 && l.Per > 0:
		c.add("Burst", "must be zero with Per, which lets the whole Rate go at once, not %d", l.Burst)
	}
}

// checker notes the problems of one section.
type checker struct {
	problems *invalid.Error
	section  string
}

func (c checker) within(section string) checker {
	return checker{problems: c.problems, section: c.section + section + "."}
}

func (c checker) add(field, format string, args ...any) {
	c.problems.Add(c.section+field, format, args...)
}

func (c checker) count(field string, n int) {
	if n < 0 {
		c.add(field, "must not be negative, but is %d", n)
	}
}

func (c checker) duration(field string, d time.Duration) {
	switch {
	case d < 0:
		c.add(field, "must not be negative, but is %v", d)
	case d > maxDuration:
		c.add(field, "must be at most a year, not %v", d)
	}
}

func (c checker) period(field string, d time.Duration) {
	if d > 0 && d < minPeriod {
		c.add(field, "must be zero or at least %v, not %v (is the unit missing?)", minPeriod, d)
	}
	c.duration(field, d)
}
