package otelx

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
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
	endpoints   endpoints
}

// A trip is one attempt, from its start to the end of its response body.
type trip struct {
	httpx.Watched
	layer    *layer
	endpoint *endpoint
	span     trace.Span
	ctx      context.Context // with span
	original *http.Request
	sent     http.Request
	headers  headers
	resp     *http.Response
	start    time.Time // zero if the duration is not wanted
	answer   answer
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
	t := l.begin(req, &attempt)
	panicking := true
	defer func() {
		if panicking {
			httpx.Discard(t.resp) // if it was MaskPath that panicked
			t.end(faultOf(call.Abandoned.Err, nil))
		}
	}()
	resp, err := t.send(&attempt)
	panicking = false
	return resp, err
}

func (l *layer) begin(req *http.Request, attempt *call.Info) *trip {
	t := &trip{layer: l, original: req, endpoint: l.endpoints.of(attempt, l.methods.name(req.Method), req)}
	ctx, span := l.tracer.Start(req.Context(), t.endpoint.spanName, t.endpoint.spanOptions...)
	t.ctx, t.span = ctx, span
	if l.meters.duration.Enabled(t.ctx) {
		t.start = time.Now()
	}
	return t
}

// headersFor returns req's headers as they are to be sent, using h to build them.
func (l *layer) headersFor(ctx context.Context, req *http.Request, h *headers) http.Header {
	h.header = req.Header
	if l.sendHeaders {
		l.propagator.Inject(ctx, h)
	} else {
		h.withhold()
	}
	return h.header
}

func (t *trip) send(attempt *call.Info) (*http.Response, error) {
	t.sent = *t.original.WithContext(t.ctx)
	if !attempt.Observed {
		t.sent.Header = t.layer.headersFor(t.ctx, t.original, &t.headers)
	}

	resp, err := t.layer.Send(&t.sent)
	if err == nil {
		httpx.RestoreRequest(resp, &t.sent, t.original)
		t.resp, t.answer = resp, answerOf(resp)
	}
	recording := t.span.IsRecording()
	if err == nil && resp.StatusCode < http.StatusBadRequest && (recording || !t.start.IsZero()) {
		t.judged = stage.Sending(t.original.Context())
	}
	if recording {
		t.describe(attempt)
	}
	switch {
	case err != nil:
		t.end(faultOf(err, interruption(t.original)))
	case httpx.Finished(t.ctx, t.original, resp) || resp.StatusCode >= http.StatusBadRequest:
		t.end(statusFault(resp.StatusCode))
	case recording || !t.start.IsZero():
		t.watch(resp)
	default:
		t.end(fault{})
	}
	return resp, err
}

// describe sets the attributes that could not be cached, in one call because each
// makes the SDK copy those before.
func (t *trip) describe(attempt *call.Info) {
	req := t.original
	attrs := append(make([]attribute.KeyValue, 0, 4), text(semconv.URLFullKey, redact.URL(req.URL, t.layer.maskPath)))
	attrs = t.answer.append(attrs)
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

// watch ends t with its body, or sooner if the caller abandons that.
func (t *trip) watch(resp *http.Response) {
	t.Watch(resp, t)
	if t.judged != nil {
		t.judged.OnEnd(func(*call.Result) { t.endBody(nil) })
	} else if ctx := t.original.Context(); ctx.Done() != nil {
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
	ended := t.ended.Swap(true)
	switch {
	case ended:
	case t.judged != nil && f == (fault{}):
		t.judged.OnEnd(func(r *call.Result) { t.record(ruledFault(r, t.resp.StatusCode)) })
	default:
		t.record(f)
	}
}

func (t *trip) record(f fault) {
	if !t.start.IsZero() {
		// Before version 1.45, the SDK keeps the context of each exemplar. The trip's would
		// keep the request and the response alive, and an exemplar needs only the span.
		ctx := context.Background()
		if t.span.SpanContext().IsSampled() {
			ctx = trace.ContextWithSpan(ctx, t.span)
		}
		t.layer.meters.duration.Record(ctx, time.Since(t.start).Seconds(), t.endpoint.series(t.answer, f.kind)...)
	}
	f.end(t.span)
}
