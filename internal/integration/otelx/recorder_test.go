package otelx_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

const (
	vendorURL = "https://vendor.test/things"
	duration  = "http.client.request.duration"
)

var w3c = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})

// A recorder is the real SDK, with everything that it records kept in memory.
type recorder struct {
	*testing.T
	spanLog *tracetest.SpanRecorder
	traces  *endCounter
	reader  *sdkmetric.ManualReader
	metrics *sdkmetric.MeterProvider
	log     testkit.Log
}

func newRecorder(t *testing.T, opts ...sdktrace.TracerProviderOption) *recorder {
	r := &recorder{T: t, spanLog: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	r.traces = &endCounter{TracerProvider: sdktrace.NewTracerProvider(append(opts, sdktrace.WithSpanProcessor(r.spanLog))...)}
	r.metrics = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	return r
}

// An endCounter counts calls of End, whose repeats the SDK would hide.
type endCounter struct {
	trace.TracerProvider
	ends atomic.Int64
}

func (c *endCounter) Tracer(name string, opts ...trace.TracerOption) trace.Tracer {
	return countedTracer{c.TracerProvider.Tracer(name, opts...), &c.ends}
}

type countedTracer struct {
	trace.Tracer
	ends *atomic.Int64
}

func (t countedTracer) Start(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	ctx, span := t.Tracer.Start(ctx, name, opts...)
	return ctx, countedSpan{span, t.ends}
}

type countedSpan struct {
	trace.Span
	ends *atomic.Int64
}

func (s countedSpan) End(opts ...trace.SpanEndOption) {
	s.ends.Add(1)
	s.Span.End(opts...)
}

func (r *recorder) options() []otelx.Option {
	return []otelx.Option{otelx.WithTracerProvider(r.traces), otelx.WithMeterProvider(r.metrics), otelx.WithPropagator(w3c)}
}

func (r *recorder) transport(cfg transport.Config, base http.RoundTripper, opts ...transport.Option) *transport.Transport {
	r.Helper()
	return rig.Transport(r, cfg, append(opts, transport.WithBase(base), otelx.Instrument(r.options()...), policy.WithLogger(r.log.Logger()))...)
}

func (r *recorder) alone(rules *transport.Rules, base http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport.Chain(base, otelx.Layer(rules, r.options()...))}
}

func (r *recorder) guard(p policy.Policy, opts ...policy.Option) *policy.Guard {
	r.Helper()
	return rig.Guard(r, p, append(opts, otelx.Instrument(r.options()...), policy.WithLogger(r.log.Logger()))...)
}

// parent starts a span that is never ended, and so is not among those checked.
func (r *recorder) parent() (context.Context, trace.SpanContext) {
	ctx, span := r.traces.Tracer("test").Start(r.Context(), "parent")
	return ctx, span.SpanContext()
}

// spans waits for exactly n spans of attempts and refusals. Every span must be ended once.
func (r *recorder) spans(n int) []sdktrace.ReadOnlySpan {
	r.Helper()
	ended := func() []sdktrace.ReadOnlySpan {
		return slices.DeleteFunc(r.spanLog.Ended(), func(s sdktrace.ReadOnlySpan) bool {
			return strings.HasSuffix(s.Name(), " wait") || strings.HasSuffix(s.Name(), " stopped")
		})
	}
	testkit.Eventually(func() bool { return len(ended()) >= n })
	spans, all := ended(), len(r.spanLog.Ended())
	if ends := int(r.traces.ends.Load()); len(spans) != n || ends != all {
		r.Fatalf("%d spans, want %d; %d in all, ended in %d calls of End", len(spans), n, all, ends)
	}
	return spans
}

type attrs = map[string]string

func attrsOf(list []attribute.KeyValue) attrs {
	all := attrs{}
	for _, kv := range list {
		all[string(kv.Key)] = kv.Value.String()
	}
	return all
}

// check compares the attributes that want names; an empty value means absent. The
// span's status must be Error if, and only if, it has an error.type.
func (r *recorder) check(span sdktrace.ReadOnlySpan, want attrs) {
	r.Helper()
	got := attrsOf(span.Attributes())
	for key, value := range want {
		if got[key] != value {
			r.Errorf("span %q: %s is %q, want %q", span.Name(), key, got[key], value)
		}
	}
	if failed := span.Status().Code == codes.Error; failed != (got["error.type"] != "") {
		r.Errorf("span %q has status %v and error.type %q", span.Name(), span.Status(), got["error.type"])
	}
}

// A point is one series. A histogram's value is its count.
type point struct {
	attrs attrs
	value int64
}

func (r *recorder) collect() (data metricdata.ResourceMetrics) {
	if err := r.reader.Collect(context.Background(), &data); err != nil {
		r.Error(err)
	}
	return data
}

func (r *recorder) points(name string) (points []point) {
	add := func(set attribute.Set, value int64) { points = append(points, point{attrsOf(set.ToSlice()), value}) }
	for _, scope := range r.collect().ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name != name {
				continue
			}
			var plain []metricdata.DataPoint[int64]
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				plain = data.DataPoints
			case metricdata.Gauge[int64]:
				plain = data.DataPoints
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, int64(p.Count))
				}
			}
			for _, p := range plain {
				add(p.Attributes, p.Value)
			}
		}
	}
	return points
}

// expect checks the sum of a metric's series that have the given key=value pairs.
// There must be at least one.
func (r *recorder) expect(want int64, name string, pairs ...string) {
	r.Helper()
	var sum, found int64
	points := r.points(name)
	for _, p := range points {
		wanted := maps.Clone(p.attrs)
		for _, pair := range pairs {
			if key, value, _ := strings.Cut(pair, "="); value != "" {
				wanted[key] = value
			} else {
				delete(wanted, key)
			}
		}
		if maps.Equal(wanted, p.attrs) {
			sum, found = sum+p.value, found+1
		}
	}
	if sum != want || found == 0 {
		r.Errorf("%s%v is %d over %d series, want %d; have %.600s", name, pairs, sum, found, want, fmt.Sprint(points))
	}
}

// everything returns all that has been recorded or logged, as text.
func (r *recorder) everything() string {
	var all strings.Builder
	for _, span := range r.spanLog.Ended() {
		fmt.Fprintln(&all, span.Name(), attrsOf(span.Attributes()), span.Status(), span.Events())
	}
	for _, scope := range r.collect().ScopeMetrics {
		for _, m := range scope.Metrics {
			fmt.Fprintln(&all, r.points(m.Name))
		}
	}
	return all.String() + r.log.String()
}

// A wire is a real server, and a base that reaches it.
type wire struct {
	url, version string
	base         http.RoundTripper
}

func overSockets(t *testing.T, test func(r *recorder, serve func(http.HandlerFunc) wire)) {
	for _, version := range []string{"1.1", "2"} {
		t.Run("HTTP"+version, func(t *testing.T) {
			test(newRecorder(t), func(handler http.HandlerFunc) wire {
				server := httptest.NewUnstartedServer(handler)
				server.EnableHTTP2 = version == "2"
				server.Config.ErrorLog = log.New(io.Discard, "", 0)
				server.StartTLS()
				t.Cleanup(server.Close)
				return wire{server.URL, version, server.Client().Transport}
			})
		})
	}
}

// replies returns a vendor that gives the statuses in turn, and then the last for ever.
func replies(statuses ...int) holdfasttest.Behavior {
	var sent atomic.Int64
	return func(*http.Request, []byte) (*http.Response, error) {
		return testkit.Reply(statuses[min(int(sent.Add(1)), len(statuses))-1], "answer"), nil
	}
}
