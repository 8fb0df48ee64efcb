package fallback

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/transport"
)

// invalid returns an option that makes transport.New fail. A mistake in a
// fallback would otherwise first show during an outage.
func invalid(format string, args ...any) transport.Option {
	err := fmt.Errorf("holdfast: fallback."+format, args...)
	return option.GuardFunc(func(s *option.GuardSet) {
		s.Built = append(s.Built, func(*engine.Guard) error { return err })
	})
}
