package policy

import (
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/option"
)

// A Store holds circuit state for many processes. Package redisstore makes one;
// other modules cannot implement it.
type Store interface{ fleetStore }

type fleetStore = fleet.Store

// WithStore makes every guard that has this policy's Name and uses store, in any
// process, act as one breaker: they count their outcomes together, open together,
// share the probes, and obey the same manual control. Counters, the retry budget, and
// what a guard holds or opens for only some of a circuit's calls stay its own. So do limits,
// unless Limit.Shared is set.
//
// Trouble with the store never fails a call. The guard is [Degraded] until it passes.
func WithStore(store Store) Option {
	return option.GuardFunc(func(s *option.GuardSet) {
		s.Fleet = func() (*fleet.Client, error) { return fleet.ClientOf(store) }
	})
}
