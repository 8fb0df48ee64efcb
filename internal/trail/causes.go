package trail

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/call"
)

const maxCauses, maxRoutes = 4, 3

// A Cause is one way in which a circuit's attempts have failed, or been throttled.
type Cause struct {
	Text   string
	Last   time.Time
	Routes []string // the latest few on which it was met
}

// Attempted notes the fault of an attempt that said something of the vendor.
func (h *History) Attempted(f call.Fault) {
	if h.LastFault() != f { // a load is far cheaper than a store to memory that all calls share
		h.lastFault.Store(uint32(f))
	}
}

// LastFault returns the latest that Attempted was given.
func (h *History) LastFault() call.Fault {
	return call.Fault(h.lastFault.Load()) //nolint:gosec // it was stored from a Fault
}

// AddCause notes why an attempt or a call on a route failed.
func (h *History) AddCause(now time.Time, text, route string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	cause := Cause{Text: text, Last: now}
	if i := slices.IndexFunc(h.causes, func(old Cause) bool { return old.Text == text }); i >= 0 {
		if now.Sub(h.causes[i].Last) < RecentSpan {
			cause.Routes = h.causes[i].Routes
		}
		h.causes = slices.Delete(h.causes, i, i+1)
	}
	if route != "" && !slices.Contains(cause.Routes, route) {
		cause.Routes = appendBounded(slices.Clone(cause.Routes), route, maxRoutes) // a reader may have the old list
	}
	h.causes = appendBounded(h.causes, cause, maxCauses)
}

// Causes returns the latest few, oldest first.
func (h *History) Causes() []Cause {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.causes)
}
