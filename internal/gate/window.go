package gate

import (
	"slices"
	"time"
)

// slotsInWindow bounds a window's memory, whatever its quota. The price is that a cost can
// count for one slot too long.
const slotsInWindow = 60

// A Spend is what the attempts of one slot of time have cost.
type Spend struct {
	At   int64 // when the last of them started, in microseconds
	Cost float64
}

// A window is what has been spent of a quota lately.
type window struct {
	zero  time.Time // from which Spend.At counts
	slots []Spend   // oldest first
}

// Span returns how long a cost counts against a quota. That is a little longer than Per,
// because the dependency counts arrivals, and one request may travel faster than another.
func (c *Config) Span() time.Duration { return c.Per + min(c.Per/50, time.Second) }

// Slot returns the length of time within which costs are added together.
func (c *Config) Slot() time.Duration { return c.Per / slotsInWindow }

// add counts a cost, and returns the time by which to refund it.
func (w *window) add(now time.Time, c *Config, cost float64) (at int64) {
	if w.zero.IsZero() {
		w.zero = now
	}
	w.expire(now, c)
	at = now.Sub(w.zero).Microseconds()
	last, width := len(w.slots)-1, c.Slot().Microseconds()
	if last < 0 || at/width > w.slots[last].At/width {
		w.slots = append(w.slots, Spend{at, cost})
		return at
	}
	w.slots[last].At = max(w.slots[last].At, at)
	w.slots[last].Cost += cost
	return w.slots[last].At
}

// refund undoes an add.
func (w *window) refund(c *Config, s Spend) {
	i := slices.IndexFunc(w.slots, func(slot Spend) bool { return slot.At >= s.At })
	if i >= 0 && w.slots[i].At-s.At < c.Slot().Microseconds() {
		w.slots[i].Cost = max(w.slots[i].Cost-s.Cost, 0)
	}
}

func (w *window) time(s Spend) time.Time { return w.zero.Add(time.Duration(s.At) * time.Microsecond) }

// expire drops the slots that no longer count.
func (w *window) expire(now time.Time, c *Config) {
	n := 0
	for n < len(w.slots) && now.Sub(w.time(w.slots[n])) >= c.Span() {
		n++
	}
	w.slots = slices.Delete(w.slots, 0, n)
}

// fit returns when the window will hold no more than room, with each cost counted weight
// times, and how much it will hold then. The time is zero if that is so already.
func (w *window) fit(c *Config, room, weight float64) (at time.Time, held float64) {
	for _, s := range slices.Backward(w.slots) {
		if held+s.Cost*weight > room {
			return w.time(s).Add(c.Span()), held
		}
		held += s.Cost * weight
	}
	return time.Time{}, held
}
