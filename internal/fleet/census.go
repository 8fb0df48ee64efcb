package fleet

import (
	"sync"
	"time"
)

const (
	// lately is how long the backend counts an instance after its last question.
	lately = 15 * time.Minute
	// While a limit is in use, a store that is down is tried every retryEvery, whatever the
	// interval. So all instances are back within rejoinTime of the first.
	retryEvery, rejoinTime = 500 * time.Millisecond, 2 * time.Second
)

// A census is what a guard knows of the instances that share its limits.
type census struct {
	mu        sync.Mutex
	instances int // zero if the store has never answered
	born      int64
	// A store that has lost its count must learn it again, so for a time the old one is the least.
	least       int
	leastUntil  time.Time
	rejoinUntil time.Time
	retried     time.Time
}

func (c *census) read(now time.Time) (instances int, rejoining bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(c.instances, 1), now.Before(c.rejoinUntil)
}

func (c *census) counted() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.instances > 0
}

func (c *census) update(now time.Time, req *LimitRequest, reply *LimitReply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if reply.CountBorn != c.born {
		c.born, c.least, c.leastUntil = reply.CountBorn, c.instances, now.Add(lately)
	}
	if !now.Before(c.leastUntil) {
		c.least = 0
	}
	c.instances = max(reply.Instances, c.least, 1)
	if req.Rejoining {
		c.rejoinUntil = now.Add(reply.RejoinIn)
	}
}

// rejoin notes the end of an outage. The store's next answer gives the time that all instances go by.
func (c *census) rejoin(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rejoinUntil = now.Add(rejoinTime)
}

// retryDue reports whether it is time to try the store again, and takes it that this will be done.
func (c *census) retryDue(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.retried) < retryEvery {
		return false
	}
	c.retried = now
	return true
}
