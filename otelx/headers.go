package otelx

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/httpx"
)

const (
	traceParent = "Traceparent"
	traceState  = "Tracestate"
	baggageName = "Baggage"
)

// headers is a propagator's carrier. It shares the caller's map until its first change.
type headers struct {
	header   http.Header
	own      bool
	hasState bool      // the propagator has written a tracestate
	first    [1]string // spares the usual header an allocation
}

// Get implements propagation.TextMapCarrier.
func (h *headers) Get(key string) string { return httpx.HeaderValue(h.header, key) }

// Keys implements propagation.TextMapCarrier.
func (h *headers) Keys() []string { return slices.Collect(maps.Keys(h.header)) }

// Set implements propagation.TextMapCarrier. It replaces key in any spelling.
func (h *headers) Set(key, value string) {
	key = canonical(key)
	h.hasState = h.hasState || key == traceState
	stale := func(old string) bool {
		// The caller's tracestate belongs to the traceparent that is being replaced.
		return strings.EqualFold(old, key) || (key == traceParent && !h.hasState && strings.EqualFold(old, traceState))
	}
	if h.own {
		maps.DeleteFunc(h.header, func(old string, _ []string) bool { return stale(old) })
		h.header[key] = []string{value}
		return
	}
	h.copyWithout(stale)
	h.first[0] = value
	h.header[key] = h.first[:]
}

// withhold drops the W3C headers, which other instrumentation may have added.
func (h *headers) withhold() {
	for key := range h.header {
		if isW3C(key) {
			h.copyWithout(isW3C)
			return
		}
	}
}

func (h *headers) copyWithout(unwanted func(key string) bool) {
	header := make(http.Header, len(h.header)+1)
	for key, values := range h.header {
		if !unwanted(key) {
			header[key] = slices.Clip(values) // or an Add below could write to the caller's array
		}
	}
	h.header, h.own = header, true
}

func isW3C(key string) bool {
	return strings.EqualFold(key, traceParent) || strings.EqualFold(key, traceState) || strings.EqualFold(key, baggageName)
}

// canonical is http.CanonicalHeaderKey, without its allocation for the usual key.
func canonical(key string) string {
	if key == "traceparent" {
		return traceParent
	}
	return http.CanonicalHeaderKey(key)
}
