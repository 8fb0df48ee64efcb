package main

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stripe/stripe-go/v85"

	"github.com/holdfast/holdfast/policy"
)

// A screen is all that the demo prints.
type screen struct {
	start time.Time
	mu    sync.Mutex // events come from other goroutines
	out   io.Writer
	err   error // of the first write that failed

	holds atomic.Int64 // whose end it has yet to show
}

func newScreen(out io.Writer) *screen { return &screen{start: time.Now(), out: out} }

func (s *screen) printf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := fmt.Fprintf(s.out, format, args...)
	s.err = cmp.Or(s.err, err)
}

func (s *screen) introduce() {
	s.printf("The real Twilio and Stripe SDKs each make %d calls a second to fake vendors on loopback.\n", time.Second/callGap)
	s.printf("A vendor that is down answers 502 after %v, but has still acted on 1 request in %d.\n", downDelay, actsOn)
	s.printf("\n")
}

func (s *screen) note(text string) { s.printf("%5.1fs  %s\n", time.Since(s.start).Seconds(), text) }

func (s *screen) event(e policy.Event) {
	switch e.Kind {
	case policy.Holding:
		s.holds.Add(1)
		s.note(fmt.Sprintf("  %s calls wait, while one at a time tries the vendor", e.Name))
	case policy.HoldEnded:
		s.note(fmt.Sprintf("  %s calls wait no longer: %d saved, %d lost", e.Name, e.Saved, e.Lost))
		s.holds.Add(-1)
	case policy.Opened:
		s.note(fmt.Sprintf("  %s circuit %s (%s)", e.Name, policy.Open, e.Cause))
	case policy.HalfOpened:
		s.note(fmt.Sprintf("  %s circuit %s, one call probes", e.Name, policy.HalfOpen))
	case policy.Recovered:
		s.note(fmt.Sprintf("  %s circuit %s, after refusing %d calls", e.Name, policy.Closed, e.Refused))
	}
}

var rows = []struct {
	label string
	cell  func(*lane) any
}{
	{"", func(l *lane) any { return l.vendor.preset().Name }},
	{"", func(l *lane) any {
		if l.kit == nil {
			return "without"
		}
		return "with"
	}},
	{"calls lost", func(l *lane) any { return l.failed.Load() }},
	{"  of calls made", func(l *lane) any { return l.calls.Load() }},
	{"duplicate SMS or payments", func(l *lane) any { return l.duplicates() }},
	{"requests to the dead vendor", func(l *lane) any { return l.whileDown.Load() }},
	{"log lines", func(l *lane) any { return l.logLines.Load() }},
	{"mean wait, seconds", func(l *lane) any { return seconds(l.waited.Load() / max(l.calls.Load(), 1)) }},
	{"longest wait, seconds", func(l *lane) any { return seconds(l.longest.Load()) }},
}

func seconds(nanoseconds int64) string {
	return fmt.Sprintf("%.1f", time.Duration(nanoseconds).Seconds())
}

func (s *screen) compare(lanes []*lane) {
	// A hold is said to have ended just after its last call, and that line must not land in the table.
	for began := time.Now(); s.holds.Load() > 0 && time.Since(began) < 5*time.Second; {
		time.Sleep(time.Millisecond)
	}
	s.printf("\n")
	for _, row := range rows {
		s.printf("%-29s", row.label)
		for _, l := range lanes {
			s.printf("%10v", row.cell(l))
		}
		s.printf("\n")
	}
	s.printf(`
without  The SDKs' defaults (Stripe's has %d retries, Twilio's none) inside an ordinary loop of
         %d tries. Each try gets a new Stripe idempotency key; one key an order would also stop
         those duplicates. Retrying for longer outlasts more of a short outage, so fewer calls fail.
with     The presets, unchanged, with no loop and the SDKs' retries off. The price is time: callers
         wait until the vendor is back. An SMS that got a 502 may have gone out, so it is not sent
         again. Those lost were under way before the outage showed, or were sent to try the vendor.
Both log a line for each lost call. SDK and kit lines count too.
`, stripe.DefaultMaxNetworkRetries, loopTries)
}
