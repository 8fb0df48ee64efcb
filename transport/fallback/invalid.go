package fallback

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/transport"
)

// A mistake is an option that makes transport.New and [Layer] fail. A fallback that
// is set up wrongly would otherwise go unnoticed until an outage.
type mistake struct {
	option.GuardFunc
	err error
}

func invalid(format string, args ...any) transport.Option {
	err := fmt.Errorf("holdfast: fallback."+format, args...)
	return mistake{err: err, GuardFunc: func(s *option.GuardSet) {
		s.Built = append(s.Built, func(*circuit.Guard) error { return err })
	}}
}
