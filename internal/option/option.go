// Package option lets one option value serve both policy.NewGuard and
// transport.New, whichever package declares it.
package option

import (
	"log/slog"
	"net/http"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/fleet"
)

// GuardSet is what options can say about a guard.
type GuardSet struct {
	Logger    *slog.Logger
	Listeners []func(name string, e circuit.Event)
	Observer  call.Observer
	// Fleet gives the guard's store. It is nil if there is none.
	Fleet func() (*fleet.Client, error)
	// Built are told of the guard once it exists. An error fails its constructor.
	Built []func(*circuit.Guard) error
}

// Fallback is transport.FallbackFunc.
type Fallback = func(req *http.Request, cause error) (*http.Response, error)

// A Standby is a fallback that may run beside the writes that it matches, because to make
// one of them twice costs only money.
type Standby struct {
	Match func(*http.Request) bool
	Place int // in TransportSet.Fallbacks
}

// Layer is transport.Layer.
type Layer = func(next http.RoundTripper) http.RoundTripper

// TransportSet is what options can say about a transport.
type TransportSet struct {
	Base      http.RoundTripper
	Fallbacks []Fallback
	Standbys  []Standby
	// FallbackTaps wrap each fallback from AddFallback, whichever option came first.
	FallbackTaps []func(Fallback, *http.Request, error) (*http.Response, error)
	// These are from the config's Rules, there for options to read.
	Sign       func(*http.Request) error
	Repeatable func(*http.Request) bool
	Inspects   bool
	// Taps are layers just above the base, which see requests as they are sent. A
	// user's layer must not stand between them and the fallbacks: what it did to a
	// request or a response would be missing from a fallback's answer.
	Taps []func(http.RoundTripper) http.RoundTripper
	// TapsOnTop says that the Taps are just below the fallbacks instead, and so above Sign.
	TapsOnTop bool
	// TraceHeaders changes a request's headers as the tracing layer would. It is
	// set once that layer has been built.
	TraceHeaders func(*http.Request)
	// CallLayers and AttemptLayers are the user's own.
	CallLayers, AttemptLayers []Layer
	// Tracing wraps next in the tracing layer, under the vendor's privacy rules.
	Tracing func(next http.RoundTripper, maskPath func(string) string, sendHeaders bool) http.RoundTripper
}

// AddFallback adds f, unless it is nil, under the FallbackTaps.
func (s *TransportSet) AddFallback(f Fallback) {
	if f == nil {
		return
	}
	s.Fallbacks = append(s.Fallbacks, func(req *http.Request, cause error) (*http.Response, error) {
		tapped := f
		for _, tap := range s.FallbackTaps {
			next := tapped
			tapped = func(req *http.Request, cause error) (*http.Response, error) { return tap(next, req, cause) }
		}
		return tapped(req, cause)
	})
}

// WithStandbys returns the layer that runs the Fallbacks, made to know of the Standbys.
func (s *TransportSet) WithStandbys(fallbacks Layer) Layer {
	return func(next http.RoundTripper) http.RoundTripper {
		rt := fallbacks(next)
		if stack, ok := rt.(interface{ SetStandbys([]Standby) }); ok && len(s.Standbys) > 0 {
			stack.SetStandbys(s.Standbys)
		}
		return rt
	}
}

// Transport is an option of transport.New.
type Transport interface{ ApplyToTransport(*TransportSet) }

// Guard is an option of policy.NewGuard, and so of transport.New too.
type Guard interface {
	Transport
	ApplyToGuard(*GuardSet)
}

// GuardFunc is a Guard option that leaves the transport alone.
type GuardFunc func(*GuardSet)

// ApplyToGuard implements Guard.
func (f GuardFunc) ApplyToGuard(s *GuardSet) { f(s) }

// ApplyToTransport implements Transport.
func (GuardFunc) ApplyToTransport(*TransportSet) {}

// TransportFunc is a Transport option.
type TransportFunc func(*TransportSet)

// ApplyToTransport implements Transport.
func (f TransportFunc) ApplyToTransport(s *TransportSet) { f(s) }
