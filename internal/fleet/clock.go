package fleet

import "time"

// A storeClock is one reading of the store's clock, from which it tells the stamp
// for a time on this process's. The zero storeClock gives zero.
type storeClock struct {
	stamp           int64
	asked, answered time.Time // the store read its clock between these
}

// earliest returns the lowest stamp that t can have.
func (c storeClock) earliest(t time.Time) int64 { return c.after(t.Sub(c.answered)) }

// latest returns the highest stamp that t can have.
func (c storeClock) latest(t time.Time) int64 { return c.after(t.Sub(c.asked)) }

func (c storeClock) after(d time.Duration) int64 {
	if c.stamp == 0 {
		return 0
	}
	return c.stamp + d.Microseconds()
}
