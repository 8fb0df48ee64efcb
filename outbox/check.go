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

// Why a write is stopped.
var (
	errUnkeyed    = errors.New("outbox: the process ended in mid-send, and the write has no key that its vendor honours")
	errKeyTooOld  = errors.New("outbox: the vendor may have forgotten the write's idempotency key")
	errKeyChanged = errors.New("outbox: Send set another idempotency key than on its earlier run")
)

// A writeCheck sees each write of one run before it leaves, and stops one that could repeat
// the effect of an earlier run.
type writeCheck struct {
	doubt   doubt
	since   time.Time
	margin  time.Duration // for the write to arrive, and for clocks that differ
	ownKeys []string      // of earlier runs, if those may have had an effect

	noteKeyed func(context.Context)
	saveKeys  func(context.Context, []string) error

	mu      sync.Mutex
	used    []string // own keys, in this run
	writes  int
	stopped error // why a write was unsafe
	unsaved bool  // a write was stopped because its key could not be stored
}

func (c *writeCheck) check(ctx context.Context, w writecheck.Write) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes++
	switch {
	case c.stopped != nil:
	case w.KeyLifetime == 0 && c.doubt == crashed:
		c.stopped = errUnkeyed
	case w.KeyLifetime == 0:
	case c.doubt != noDoubt && time.Since(c.since)+c.margin > w.KeyLifetime:
		c.stopped = errKeyTooOld
	case w.Stable:
		c.noteKeyed(ctx)
	default:
		c.noteKeyed(ctx)
		return c.checkOwnKey(ctx, fmt.Sprintf("%x", sha256.Sum256([]byte(w.Key))))
	}
	return c.stopped
}

// checkOwnKey handles a key that Send chose, and may choose afresh on each run. Each is stored
// before it is used, and a new one may follow only when all earlier ones have been used again.
func (c *writeCheck) checkOwnKey(ctx context.Context, key string) error {
	if !slices.Contains(c.ownKeys, key) {
		if slices.ContainsFunc(c.ownKeys, func(earlier string) bool { return !slices.Contains(c.used, earlier) }) {
			c.stopped = errKeyChanged
			return c.stopped
		}
		keys := append(slices.Clone(c.ownKeys), key)
		if err := c.saveKeys(ctx, keys); err != nil {
			c.unsaved = true
			return explain("storing an idempotency key", err)
		}
		c.ownKeys = keys
	}
	c.used = append(c.used, key)
	return nil
}

// fill adds what the check saw to f.
func (c *writeCheck) fill(f *facts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f.writes, f.stopped, f.unsaved = c.writes, c.stopped, c.unsaved
}
