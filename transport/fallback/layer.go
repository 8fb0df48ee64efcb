package fallback

import (
	"fmt"
	"net/http"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// Layer returns the layer that runs fallbacks in a stack made with
// transport.Chain. It belongs on top. Each option must come from this package or
// from transport.WithFallback.
//
// rules are those of the other layers. They may be nil, and must not change
// afterwards. [LastGood] treats all the layers below as its base, except that it
// allows for the changes that rules.Sign makes.
func Layer(g *policy.Guard, rules *transport.Rules, fallbacks ...transport.Option) (transport.Layer, error) {
	if circuit.Of(g) == nil {
		return nil, call.ErrNoGuard
	}
	if _, err := apply(rules, fallbacks); err != nil {
		return nil, err
	}
	return func(next http.RoundTripper) http.RoundTripper {
		// The options are applied afresh, so that two stacks never share a LastGood's memory.
		set, _ := apply(rules, fallbacks) // they were checked above
		for _, tap := range set.Taps {
			next = tap(next)
		}
		return set.WithStandbys(transport.Fallback(g, rules, set.Fallbacks...))(next)
	}, nil
}

func apply(rules *transport.Rules, fallbacks []transport.Option) (*option.TransportSet, error) {
	set := &option.TransportSet{TapsOnTop: true}
	if rules != nil {
		set.Sign, set.Repeatable, set.Inspects = rules.Sign, rules.Repeatable, rules.Inspect != nil
	}
	for i, opt := range fallbacks {
		if wrong, ok := opt.(mistake); ok {
			return nil, wrong.err
		}
		if opt == nil {
			continue
		}
		before := len(set.Fallbacks)
		opt.ApplyToTransport(set)
		if len(set.Fallbacks) == before {
			return nil, fmt.Errorf("holdfast: fallback.Layer takes only fallbacks, and option %d is not one", i+1)
		}
	}
	return set, nil
}
