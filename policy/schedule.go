package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/call"
)

const (
	maxPeriods  = 100
	clockLayout = "15:04"
	endOfDay    = "24:00"
)

// A Period replaces sections of a [Policy] for part of the day or week. It goes
// by the clock on the wall in its zone, so it follows daylight saving.
type Period struct {
	// From and To are times of day, such as "22:00". From is in the period and To
	// is not. If To is not later than From, the period ends on the next day.
	// Empty means midnight, and To may be "24:00".
	From, To string
	// Days are the days on which the period begins. Empty means every day.
	Days []time.Weekday
	// Zone is a name such as "Europe/London". Empty means UTC.
	Zone string

	// Each section that is not nil takes the place of the policy's, whole.
	Timeout *Timeout
	Retry   *Retry
	Breaker *Breaker
	Limit   *Limit
}

func (p *Period) sections() sections { return sections{&p.Timeout, &p.Retry, &p.Breaker, &p.Limit} }

func (p Period) validate(c checker) {
	for i, clock := range []string{p.From, p.To} {
		if _, ok := minuteOfDay(clock); !ok {
			c.add([]string{"From", "To"}[i], `must be a time of day from "00:00" to "24:00", not %.20q`, clock)
		}
	}
	if p.From == endOfDay {
		c.add("From", `must be before "24:00": write "00:00", and name the day after`)
	}
	for _, day := range p.Days {
		if day < time.Sunday || day > time.Saturday {
			c.add("Days", "must hold days of the week, not %d", day)
		}
	}
	if _, err := time.LoadLocation(p.Zone); err != nil {
		c.add("Zone", `must be a time zone such as "Europe/London", not %.64q (a system with no zone files needs the import time/tzdata)`, p.Zone)
	}
	p.sections().validate(c)
}

func minuteOfDay(clock string) (int, bool) {
	if clock == "" || clock == endOfDay {
		return 0, true
	}
	t, err := time.Parse(clockLayout, clock)
	return t.Hour()*60 + t.Minute(), err == nil
}

// A shift is a valid Period, ready to be matched against the clock.
type shift struct {
	from, to int
	days     []time.Weekday
	zone     *time.Location
	settings *call.Settings
}

func (p Policy) shift(period Period) shift {
	s := shift{days: period.Days, settings: p.with(period.sections()).routedSettings()}
	s.from, _ = minuteOfDay(period.From)
	s.to, _ = minuteOfDay(period.To)
	zone, _ := time.LoadLocation(period.Zone)
	s.zone = cmp.Or(zone, time.UTC)
	s.settings.Period = fmt.Sprintf("%s–%s %s", cmp.Or(period.From, "00:00"), cmp.Or(period.To, endOfDay), s.zone)
	for _, route := range s.settings.Routes {
		route.Period = s.settings.Period
	}
	return s
}

func (s *shift) covers(now time.Time) bool {
	now = now.In(s.zone)
	hour, minute, _ := now.Clock()
	minute += hour * 60
	began := now.Weekday()
	switch {
	case minute >= s.from && (minute < s.to || s.to <= s.from):
	case minute < s.to && s.to <= s.from:
		began = (began + 6) % 7
	default:
		return false
	}
	return len(s.days) == 0 || slices.Contains(s.days, began)
}
