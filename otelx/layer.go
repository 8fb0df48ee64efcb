package otelx

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/internal/stage"
)

// maxRedirects bounds the walk along a chain of responses, which could be a loop.
const maxRedirects = 100

type layer struct {
	httpx.Next
	*telemetry
	maskPath    func(string) string
	sendHeaders bool
	// alone says that nothing above is known to close a body whose context ends.
	alone bool

	mu      sync.Mutex
	servers labels
}

// A trip is one attempt, from its start to the end of its response body.
type trip struct {
	httpx.Watched
	layer    *layer
	endpoint endpoint
	span     trace.Span
	original *http.Request
	resp     *http.Response // a copy, since the caller may change its own; nil if there is none
	start    time.Time
	judged   *stage.Attempt // whose rules may find an error in a successful response; may be nil
	unhook   func() bool
	ended    atomic.Bool
}

func (l *layer) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	var attempt call.Info
	if a := stage.AttemptIn(req.Context()); a != nil {
		attempt = a.Call.Info()
	}
	t := &trip{layer: l, original: req, endpoint: endpointOf(&attempt, req, l.methods), start: time.Now()}
	ctx, span := l.tracer.Start(req.Context(), t.endpoint.spanName(), trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(t.endpoint.attributes()...))
	t.span = span
	panicking := true
	defer func() {
		if panicking {
			httpx.Discard(t.resp) // if it was MaskPath that panicked
			t.end(faultOf(call.Abandoned.Err, nil))
		}
	}()
	resp, err := t.send(ctx, &attempt)
	panicking = false
	return resp, err
}

func (t *trip) send(ctx context.Context, attempt *call.Info) (*http.Response, error) {
	sent := t.original.WithContext(ctx)
	if !attempt.Observed {
		sent.Header = t.layer.headersFor(ctx, t.original)
	}
	resp, err := t.layer.Send(sent)
	if err == nil {
		httpx.RestoreRequest(resp, sent, t.original)
		t.resp = new(*resp)
	}
	if t.span.IsRecording() {
		t.describe(attempt)
	}
	switch {
	case err != nil:
		t.end(faultOf(err, interruption(t.original)))
	case resp.StatusCode >= http.StatusBadRequest:
		t.end(fault{kind: strconv.Itoa(resp.StatusCode)}) // by the conventions, a 4xx is an error for a client
	default:
		t.judged = stage.Sending(t.original.Context())
		t.watch(ctx, resp)
	}
	return resp, err
}

// describe sets the attributes that a sampler does not see.
func (t *trip) describe(attempt *call.Info) {
	req := t.original
	attrs := appendResponse([]attribute.KeyValue{text(semconv.URLFullKey, redact.URL(req.URL, t.layer.maskPath))}, t.resp)
	if t.endpoint.method == other {
		attrs = append(attrs, text(semconv.HTTPRequestMethodOriginalKey, req.Method))
	}
	// The conventions count a redirect as a resend.
	for hops := 0; hops < maxRedirects && req != nil && httpx.Redirected(req); hops++ {
		attempt.Resend++
		req = req.Response.Request
	}
	t.span.SetAttributes(appendAttempt(attrs, attempt, semconv.HTTPRequestResendCountKey)...)
}

// watch ends t when the body of resp ends.
func (t *trip) watch(ctx context.Context, resp *http.Response) {
	if httpx.Finished(ctx, t.original, resp) {
		t.end(fault{})
		return
	}
	t.Watch(resp, t)
	if t.layer.alone {
		t.unhook = context.AfterFunc(ctx, func() {
			defer func() { _ = recover() }() // a span processor's panic has no caller here
			t.endBody(nil)
		})
	}
}

// BodyEnded implements httpx.Watcher.
func (t *trip) BodyEnded(err error) {
	if t.unhook != nil {
		t.unhook()
	}
	t.endBody(err)
}

func (t *trip) endBody(err error) {
	f := faultOf(err, interruption(t.original))
	// Layers above cancel the context of a body that is closed in the ordinary way.
	f.cancelled = false
	if f.kind == other {
		f.kind = "connection_lost" // HTTP/2's errors have no public type
	}
	t.end(f)
}

func (t *trip) end(f fault) {
	switch {
	case t.ended.Swap(true):
	case t.judged != nil && f == (fault{}):
		t.judged.OnEnd(func(r *call.Result) { t.record(ruledFault(r, t.resp.StatusCode)) })
	default:
		t.record(f)
	}
}

func (t *trip) record(f fault) {
	// Before version 1.45, the SDK keeps the context of each exemplar. The trip's would
	// keep the request and the response alive, and an exemplar needs only the span.
	ctx := trace.ContextWithSpanContext(context.Background(), t.span.SpanContext())
	if duration := t.layer.meters.duration; duration.Enabled(ctx) {
		attrs := appendResponse(t.layer.bounded(t.endpoint).attributes(), t.resp)
		if f.kind != "" {
			attrs = append(attrs, semconv.ErrorTypeKey.String(f.kind))
		}
		duration.Record(ctx, time.Since(t.start).Seconds(), metric.WithAttributeSet(attribute.NewSet(attrs...)))
	}
	f.end(t.span)
}

// bounded returns e as metrics name it, which is without its server once there are too many.
func (l *layer) bounded(e endpoint) endpoint {
	l.mu.Lock()
	defer l.mu.Unlock()
	admitted := l.servers.admit(e.address+":"+strconv.Itoa(e.port), maxLabels)
	if !admitted {
		e.address = other
	}
	return e
}
