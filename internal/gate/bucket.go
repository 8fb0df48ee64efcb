package gate

import (
	"math"
	"time"
)

// A bucket is what has been taken of a burst. It comes back at the rate. Unlike a
// rate.Limiter it can be charged more than the burst, as an instance without its fleet is.
type bucket struct {
	taken float64
	at    time.Time // when that was so
}

// add counts a cost.
func (b *bucket) add(now time.Time, c *Config, cost float64) {
	if now.After(b.at) {
		b.taken = max(b.taken-now.Sub(b.at).Seconds()*c.Rate, 0)
		b.at = now
	}
	b.taken += cost
}

// fit returns when no more than room will be taken, or zero if that is so already. A negative
// room is a debt that must be earned after now.
func (b bucket) fit(now time.Time, c *Config, room float64) time.Time {
	if room < 0 {
		b.add(now, c, 0)
	}
	if b.taken <= room {
		return time.Time{}
	}
	return b.at.Add(seconds((b.taken - room) / c.Rate))
}

// seconds rounds up, and stops far short of overflow.
func seconds(n float64) time.Duration {
	return time.Duration(min(math.Ceil(n*float64(time.Second)), math.MaxInt64/2))
}
