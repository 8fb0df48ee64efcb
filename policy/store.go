package policy

import (
	"errors"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/option"
)

// A Store holds circuit state for many processes. Package redisstore makes one;
// other modules cannot implement it.
type Store interface{ engine.Store }

// WithStore makes every guard that has this policy's Name and uses store, in any
// process, act as one breaker: they count their outcomes together, open together,
// send one probe between them and obey the same manual control. Counters, limits
// and the retry budget stay each guard's own.
//
// Trouble with the store never fails a call. The guard is [Degraded] until it passes.
func WithStore(store Store) Option {
	return option.GuardFunc(func(s *option.GuardSet) {
		s.Fleet = func() (*engine.Fleet, error) {
			if store == nil {
				return nil, errors.New("holdfast: WithStore was given a nil store")
			}
			return store.Fleet()
		}
	})
}
