package dashboard

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/gate"
)

// describe puts each section of a policy into words.
func describe(s *call.Settings) []line {
	return []line{
		{"Timeout", describeTimeouts(s).String()},
		{"Retry", describeRetry(&s.Retry).String()},
		{"Breaker", describeBreaker(&s.Breaker).String()},
		{"Limit", describeLimit(&s.Limit).String()},
	}
}

type phrases []string

func (p *phrases) addIf(applies bool, format string, args ...any) {
	if applies {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

func (p phrases) String() string { return cmp.Or(visible(strings.Join(p, "; ")), "off") }

func describeTimeouts(s *call.Settings) (p phrases) {
	for _, limit := range []call.Timeout{s.Total, s.Attempt, s.FirstEvent, s.Idle, s.Stream} {
		p.addIf(limit.After > 0, "%s %s", limit.Kind, span(limit.After))
	}
	return p
}

func describeRetry(r *call.Retry) (p phrases) {
	if r.Attempts > 1 {
		waits := make([]string, len(r.Waits))
		for i, wait := range r.Waits {
			waits[i] = span(wait)
		}
		backoff := len(waits) == 0
		p.addIf(true, "%d attempts", r.Attempts)
		p.addIf(backoff, "backoff %s to %s", span(r.Base), span(r.Max))
		p.addIf(backoff && r.Budget > 0, "budget %d", r.Budget)
		p.addIf(backoff && r.Budget < 0, "unlimited budget")
		p.addIf(!backoff, "waits %s", strings.Join(waits, ", "))
		p.addIf(r.MinTime > 0, "only with %s left", span(r.MinTime))
		p.addIf(r.AllErrors, "on all errors")
	}
	p.addIf(r.Hold > 0, "holds calls for up to %s", span(r.Hold))
	p.addIf(r.HedgeAfter > 0, "hedges after %s", span(r.HedgeAfter))
	p.addIf(r.ReportGiveUp, "reports giving up")
	return p
}

func describeBreaker(r *breaker.Rule) (p phrases) {
	if r.Alert {
		p.addIf(true, "opens at %d failures in a row within %s, until that time ends", r.Consecutive, span(r.Window))
		return p
	}
	p.addIf(r.FailureRate > 0, "opens when %.4g%% of at least %d calls in %s fail", 100*r.FailureRate, r.MinCalls, span(r.Window))
	p.addIf(r.Consecutive > 0, "opens at %s in a row", plural(r.Consecutive, "failure"))
	p.addIf(r.On() && r.Slow > 0, "an answer slower than %s is a failure", span(r.Slow))
	first := r.OpenFor(breaker.Tally{})
	p.addIf(r.On(), "%s after %s", plural(r.Probes, "probe"), span(first))
	p.addIf(r.On() && first < r.Reset, "that wait doubles up to %s", span(r.Reset))
	return p
}

func describeLimit(c *gate.Config) (p phrases) {
	p.addIf(c.Adaptive, "adaptive, up to %d at once", c.Concurrency)
	p.addIf(!c.Adaptive && c.Concurrency > 0, "%d at once", c.Concurrency)
	p.addIf(c.Rate > 0 && c.Per == 0, "%.6g a second, burst %d", c.Rate, c.Burst)
	p.addIf(c.Per > 0, "%.0f in any %s", c.Rate, span(c.Per))
	p.addIf(c.Pause, "pauses when the vendor asks")
	p.addIf(c.Shared, "shared by the fleet")
	p.addIf(c.On() && c.Queue > 0, "queue of %d", c.Queue)
	p.addIf(c.On() && c.Queue < 0, "no queue")
	return p
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// span writes d as a policy file would: 5m, not 5m0s.
func span(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}
