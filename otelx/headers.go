package otelx

import (
	"context"
	"maps"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/propagation"
)

// headersFor returns req's headers as they are to be sent. It does not change those of req.
func (l *layer) headersFor(ctx context.Context, req *http.Request) http.Header {
	if !l.sendHeaders {
		// Other instrumentation may have added them.
		return without(req.Header, "Traceparent", "Tracestate", "Baggage")
	}
	added := http.Header{}
	l.propagator.Inject(ctx, propagation.HeaderCarrier(added))
	var stale []string
	for name := range added {
		stale = append(stale, name)
	}
	if added["Traceparent"] != nil {
		stale = append(stale, "Tracestate") // the caller's belongs to the traceparent that is being replaced
	}
	header := without(req.Header, stale...)
	maps.Copy(header, added)
	return header
}

// without returns a copy of header that lacks the given names, in any spelling.
func without(header http.Header, names ...string) http.Header {
	if header == nil {
		return http.Header{}
	}
	header = header.Clone()
	for _, name := range names {
		maps.DeleteFunc(header, func(key string, _ []string) bool { return strings.EqualFold(key, name) })
	}
	return header
}
