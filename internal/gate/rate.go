package gate

import (
	"fmt"
	"math"
	"time"
)

// checkCost refuses a cost that no wait would make room for.
func (c *Config) checkCost(cost float64) error {
	switch {
	case c.Rate == 0:
		return nil
	case cost < 0:
		return BadCost{Refusal(fmt.Sprintf("its cost of %.0f is negative", cost))}
	case c.Per > 0 && cost > c.Rate:
		return BadCost{Refusal(fmt.Sprintf("its cost of %.0f is more than the whole quota of %.0f in %v", cost, c.Rate, c.Per))}
	case c.Per == 0 && cost > float64(c.Burst):
		return BadCost{Refusal(fmt.Sprintf("its cost of %.0f is more than Limit.Burst, which is %d", cost, c.Burst))}
	default:
		return nil
	}
}

// noTime is the refusal of an attempt that the rate would keep waiting for too long.
func (c *Config) noTime(wait time.Duration) Refusal {
	if c.Per == 0 {
		return NoTime
	}
	wait = (wait + time.Second - 1).Truncate(time.Second)
	return Refusal(fmt.Sprintf("the quota of %.0f in %v has no room for it in the next %v", c.Rate, c.Per, wait))
}

// rateAt returns when the rate has room for cost, or a time that has passed, if so many
// instances have each spent what g has without a grant.
func (g *Gate) rateAt(now time.Time, cost, instances float64) time.Time {
	c := &g.config
	switch {
	case c.Rate == 0 || cost == 0:
		return time.Time{}
	case c.Per == 0:
		return g.bucket.fit(now, c, float64(c.Burst)-cost)
	}
	// A whole queue can cost several quotas.
	whole := math.Ceil(cost/c.Rate) - 1
	room := (whole+1)*c.Rate - cost
	g.window.expire(now, c)
	at, held := g.window.fit(c, room, instances)
	if g.share != nil && at.IsZero() {
		at, _ = g.share.known.fit(c, room-held, 1)
	}
	return latest(at, now).Add(seconds(whole * c.Span().Seconds()))
}

// spend takes cost from the rate without a grant, and returns what could be refunded.
func (g *Gate) spend(now time.Time, cost, instances float64) Spend {
	c := &g.config
	if g.shared() {
		g.share.wentAlone = now
	}
	if c.Rate == 0 || cost == 0 {
		return Spend{}
	}
	if c.Per == 0 {
		g.bucket.add(now, c, cost*instances)
		return Spend{} // a late refund would let more than a burst go together
	}
	at := g.window.add(now, c, cost)
	if g.shared() {
		g.share.owed.zero = g.window.zero
		g.share.owed.add(now, c, cost)
	}
	return Spend{at, cost}
}

// refund gives a quota back what p took.
func (g *Gate) refund(p Permit) {
	if p.granted {
		g.share.refund(p.spent)
		return
	}
	g.window.refund(&g.config, p.spent)
	if g.share != nil {
		g.share.owed.refund(&g.config, p.spent)
	}
}

// unspent reports whether the whole burst or quota is free.
func (g *Gate) unspent(now time.Time) bool {
	whole := float64(g.config.Burst)
	if g.config.Per > 0 {
		whole = g.config.Rate
	}
	return !g.rateAt(now, whole, 1).After(now)
}
