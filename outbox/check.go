package outbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/writecheck"
)

// Why a write is unsafe.
var (
	errUnkeyed    = errors.New("outbox: the process ended in mid-send, and the write has no key that its vendor honours")
	errKeyTooOld  = errors.New("outbox: the vendor may have forgotten the write's idempotency key")
	errKeyChanged = errors.New("outbox: Send set another idempotency key than on its earlier run")
)

// A writeCheck sees each write of one run before it leaves, and stops one that could repeat
// the effect of another run.
type writeCheck struct {
	lease       *lease
	earlier     progress // as the run began
	atLeastOnce bool

	noteKeyed func(context.Context)
	saveKeys  func(context.Context, []string) error

	mu      sync.Mutex
	ownKeys []string // that may have had an effect, in this run or an earlier one
	used    []string // own keys, in this run
	writes  int
	stopped error // why a write was unsafe
	putOff  bool  // a write was stopped for a reason that will pass
}

func (c *writeCheck) check(ctx context.Context, w writecheck.Write) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes++
	key := ""
	if w.KeyLifetime > 0 && !w.Stable && !c.atLeastOnce {
		key = fmt.Sprintf("%x", sha256.Sum256([]byte(w.Key)))
	}
	if c.stopped == nil && !c.atLeastOnce {
		c.stopped = c.whyUnsafe(w.KeyLifetime, key)
	}
	if c.stopped != nil {
		return c.stopped
	}
	if w.KeyLifetime > 0 {
		c.noteKeyed(ctx)
	}
	err := c.useOwnKey(ctx, key)
	if err == nil && c.lease.left() <= 0 && !c.lease.returned.Load() { // last, since the process can freeze in any step above
		err = errLate
	}
	c.putOff = c.putOff || err != nil
	return err
}

// whyUnsafe judges a write whose vendor keeps its key for so long. ownKey is "" unless Send chose
// the key, which it may do afresh on each run. A new one may follow only when all the earlier
// ones have been used again.
func (c *writeCheck) whyUnsafe(lifetime time.Duration, ownKey string) error {
	forgotten := func(since, at time.Time) bool {
		margin := c.lease.cfg.recoverAfter() // for the write to arrive, and for clocks that differ
		return !since.IsZero() && at.Sub(since)+margin > lifetime
	}
	unused := func(key string) bool { return !slices.Contains(c.used, key) }
	before, now := c.earlier.Before, time.Now()
	switch {
	case lifetime == 0 && c.earlier.Doubt == crashed:
		return errUnkeyed
	case lifetime == 0:
		return nil
	case forgotten(c.earlier.Since, now):
		return errKeyTooOld
	case forgotten(before.Since, now) && !forgotten(before.Since, before.Resent): // whoever resent it could count on the key
		return errKeyTooOld
	case ownKey != "" && !slices.Contains(c.ownKeys, ownKey) && slices.ContainsFunc(c.ownKeys, unused):
		return errKeyChanged
	default:
		return nil
	}
}

// useOwnKey stores a key that Send chose before it is used.
func (c *writeCheck) useOwnKey(ctx context.Context, key string) error {
	if key == "" {
		return nil
	}
	if !slices.Contains(c.ownKeys, key) {
		keys := append(slices.Clone(c.ownKeys), key)
		if err := c.saveKeys(ctx, keys); err != nil {
			return explain("storing an idempotency key", err)
		}
		c.ownKeys = keys
	}
	c.used = append(c.used, key)
	return nil
}

// fill adds what the check saw to f, and returns the keys that Send has chosen.
func (c *writeCheck) fill(f *facts) (ownKeys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f.writes, f.stopped, f.putOff = c.writes, c.stopped, c.putOff
	return c.ownKeys
}
