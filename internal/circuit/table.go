package circuit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// MaxCircuits is the most circuits that one guard keeps.
	MaxCircuits = 4096
	// evictBatch circuits go at once, which spreads the cost of ranking them all.
	evictBatch = MaxCircuits / 8
	// maxKeyBytes fits any host name with its port, and most with a route.
	maxKeyBytes = 260
)

// table holds a guard's circuits by key.
type table struct {
	mu     sync.RWMutex
	byKey  map[string]*Circuit
	forced Force           // what a new circuit starts with
	opened map[string]bool // the keys that are forced open by hand

	// kept has the limits of evicted circuits until they are at rest, so that no quota starts again.
	kept    map[string]*gates
	sweepAt int // the length of kept at which those at rest are next dropped
}

// circuit returns the circuit for key, making it if need be.
func (g *Guard) circuit(key string, now time.Time) *Circuit {
	t := &g.circuits
	key = boundKey(key)
	if c := t.find(key); c != nil {
		return c
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.byKey[key]; c != nil {
		return c
	}
	if t.byKey == nil {
		t.byKey, t.kept = map[string]*Circuit{}, map[string]*gates{}
	}
	if len(t.byKey) >= MaxCircuits {
		t.evict(now)
	}
	key = strings.Clone(key) // it may be a slice of a URL that is large or secret
	limits := t.kept[key]
	delete(t.kept, key)
	if limits == nil {
		limits = new(gates)
		g.syncer.ShareLimit(key, &limits.gate)
	}
	c := newCircuit(g, key, t.forced, limits, now)
	c.share()
	t.byKey[c.key] = c
	return c
}

// find returns the circuit for key, or nil.
func (t *table) find(key string) *Circuit {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byKey[key]
}

// boundKey shortens an overlong key, keeping distinct keys distinct.
func boundKey(key string) string {
	if len(key) <= maxKeyBytes {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%.48s…%x", key, sum[:16])
}

// evict drops the circuits that matter least: of equal worth, the longest unused.
func (t *table) evict(now time.Time) {
	type candidate struct {
		key   string
		worth int
		used  int64
	}
	candidates := make([]candidate, 0, len(t.byKey))
	for key, c := range t.byKey {
		if key != "" {
			candidates = append(candidates, candidate{key, c.worth(now, t.forced), c.used.Load()})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.worth, b.worth), cmp.Compare(a.used, b.used))
	})
	for _, c := range candidates[:evictBatch] {
		evicted := t.byKey[c.key]
		evicted.guard.syncer.Forget(c.key)
		evicted.stopTidying()
		delete(t.byKey, c.key)
		t.kept[c.key] = evicted.gates
	}
	if len(t.kept) >= t.sweepAt {
		maps.DeleteFunc(t.kept, func(_ string, limits *gates) bool { return limits.atRest(now) })
		t.sweepAt = 2 * len(t.kept)
	}
}

// worth ranks c by what forgetting it would lose. usual is the guard-wide
// Force, which a new circuit would get back.
func (c *Circuit) worth(now time.Time, usual Force) int {
	switch s := c.whole.LastStatus(); {
	case s.Forced != usual:
		return 3
	case !s.Until.IsZero() && now.Sub(s.Until) < c.rule(now).Window, c.parts.anyShut():
		return 2
	case c.InFlight() > 0:
		return 1
	default:
		return 0
	}
}

// all returns the circuits, and the guard-wide Force.
func (t *table) all() ([]*Circuit, Force) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.byKey)), t.forced
}
