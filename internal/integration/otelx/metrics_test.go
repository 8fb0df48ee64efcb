package otelx_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func succeed(ctx context.Context, g *policy.Guard) {
	_, _ = policy.Do(ctx, g, func(context.Context) (int, error) { return 0, nil })
}

func collected[T any](p weak.Pointer[T]) bool {
	return testkit.Eventually(func() bool {
		runtime.GC()
		return p.Value() == nil
	})
}

func TestMetricsFollowAnOutage(t *testing.T) {
	inBubble(t, "open, half-open, closed", func(r *recorder) {
		cfg := rig.NoHold(presets.Twilio())
		cfg.Retry.Attempts, cfg.Retry.Budget = 2, 3
		tr := r.transport(cfg, replies(append(slices.Repeat([]int{503}, 8), 200)...))
		inState := func(want string) {
			r.Helper()
			r.expect(1, "holdfast.circuit.state", "holdfast.name=Twilio", "holdfast.circuit=", "holdfast.state="+want)
			r.expect(1, "holdfast.circuit.state")
		}
		inState("closed")
		for range 7 {
			_ = testkit.Get(r.Context(), tr.Client(), vendorURL)
		}
		inState("open")
		time.Sleep(time.Minute)
		inState("half_open")
		_ = testkit.Get(r.Context(), tr.Client(), vendorURL)
		inState("closed")

		for outcome, want := range map[string]int64{"success": 1, "failure": 5, "rejected": 2, "ignored": 0} {
			r.expect(want, "holdfast.calls", "holdfast.outcome="+outcome)
		}
		for _, state := range []string{"open", "half_open", "closed"} {
			r.expect(1, "holdfast.circuit.transitions", "holdfast.state="+state)
		}
		r.expect(3, "holdfast.retries")
		r.expect(2, "holdfast.retries_denied")
		r.expect(9, duration, "holdfast.name=Twilio")
		if limits, sharing := r.points("holdfast.limit.queued"), r.points("holdfast.circuit.sharing"); limits != nil || sharing != nil {
			r.Errorf("features that are off report %v and %v", limits, sharing)
		}
		runtime.KeepAlive(tr)
	})
	inBubble(t, "forced open before any call", func(r *recorder) {
		g := r.guard(policy.Policy{Name: "job"})
		g.ForceOpen()
		r.expect(1, "holdfast.circuit.state", "holdfast.state=open")
		runtime.KeepAlive(g)
	})
	inBubble(t, "a slow vendor and a fallback", func(r *recorder) {
		cfg := rig.NoHold(presets.ZenRows())
		tr := r.transport(cfg, holdfasttest.Hang, transport.WithFallback(func(*http.Request, error) (*http.Response, error) {
			return testkit.Reply(200, "spare"), nil
		}))
		_ = testkit.Get(r.Context(), tr.Client(), vendorURL)
		r.expect(1, "holdfast.timeouts")
		r.expect(1, "holdfast.fallbacks")
		metrics := r.collect().ScopeMetrics[0].Metrics
		m := metrics[slices.IndexFunc(metrics, func(m metricdata.Metrics) bool { return m.Name == duration })]
		p := m.Data.(metricdata.Histogram[float64]).DataPoints[0]
		if bucket := slices.Index(p.BucketCounts, 1); m.Unit != "s" || p.Sum != 180 || bucket >= len(p.Bounds) || p.Bounds[bucket] != 180 {
			r.Errorf("%v %s fell in bucket %d of %v", p.Sum, m.Unit, bucket, p.Bounds)
		}
		runtime.KeepAlive(tr)
	})
}

func TestLimitMetrics(t *testing.T) {
	inBubble(t, "full, then paused", func(r *recorder) {
		tr := r.transport(configOf(policy.Policy{Limit: policy.Limit{Concurrency: 2, Queue: 3, Pause: true}}),
			holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) {
				time.Sleep(time.Second)
				return testkit.Reply(429, "", "Retry-After", "10"), nil
			}))
		var calls sync.WaitGroup
		for range 6 {
			calls.Go(func() { _ = testkit.Get(r.Context(), tr.Client(), vendorURL) })
		}
		synctest.Wait()
		for name, want := range map[string]int64{"concurrency": 2, "in_flight": 2, "queued": 3, "paused": 0} {
			r.expect(want, "holdfast.limit."+name, "holdfast.circuit=vendor.test")
		}
		r.expect(1, "holdfast.limit.refusals")
		r.expect(5, "holdfast.active_calls")
		time.Sleep(2 * time.Second)
		r.expect(1, "holdfast.limit.paused")
		calls.Wait()
		r.expect(0, "holdfast.active_calls")
		r.expect(6, "holdfast.calls", "holdfast.outcome=ignored")
		runtime.KeepAlive(tr)
	})
}

func TestGiveUpOutlivesItsGuard(t *testing.T) {
	inBubble(t, "a job that exits", func(r *recorder) {
		g := r.guard(presets.OFSISync())
		r.expect(0, "holdfast.give_ups", "holdfast.name=OFSISync")
		_, _ = policy.Do(r.Context(), g, func(context.Context) (int, error) { return 0, errors.New("down") })
		now := time.Now().Unix()
		if !collected(weak.Make(g)) {
			r.Fatal("the guard is still alive")
		}
		r.expect(1, "holdfast.give_ups", "holdfast.name=OFSISync")
		r.expect(now, "holdfast.last_give_up", "holdfast.name=OFSISync")
	})
}

func TestGuardsOfOneNameAddUp(t *testing.T) {
	r, apart := newRecorder(t), newRecorder(t)
	p := policy.Policy{Name: "job"}
	kept, dropped, elsewhere := r.guard(p), r.guard(p), apart.guard(p)
	for _, g := range []*policy.Guard{kept, dropped, dropped, elsewhere} {
		succeed(t.Context(), g)
	}
	dropped.ForceOpen()
	r.expect(3, "holdfast.calls")
	r.expect(1, "holdfast.circuit.state", "holdfast.state=open")
	r.expect(1, "holdfast.circuit.state", "holdfast.state=closed")

	if !collected(weak.Make(dropped)) {
		t.Fatal("a dropped guard is still alive")
	}
	succeed(t.Context(), kept)
	r.expect(4, "holdfast.calls")
	r.expect(0, "holdfast.circuit.state", "holdfast.state=open")
	apart.expect(1, "holdfast.calls")
	runtime.KeepAlive(elsewhere)

	if !collected(weak.Make(kept)) || !testkit.Eventually(func() bool { return r.points("holdfast.calls") == nil }) {
		t.Error("the series outlived the last guard of their name")
	}
}

func TestDroppedProviderIsCollected(t *testing.T) {
	r := newRecorder(t)
	_ = testkit.Get(t.Context(), r.transport(rig.NoHold(presets.Default("api")), replies(200)).Client(), vendorURL)
	if !collected(weak.Make(r.metrics)) {
		t.Error("the provider is still alive")
	}
}

func TestSeriesAreBounded(t *testing.T) {
	const hosts = circuit.MaxCircuits + 200 // past eviction, and past the cache
	r := newRecorder(t)
	tr := r.transport(rig.NoHold(presets.Default("crawler")), replies(200))
	for i := range hosts {
		_, _, _ = testkit.Fetch(t.Context(), tr.Client(), "M"+strconv.Itoa(i), fmt.Sprintf("https://host%d.test:%d/", i, i+1), "")
		if i%1000 == 0 {
			r.expect(int64(i+1), "holdfast.calls")
		}
	}
	r.expect(hosts, "holdfast.calls")
	r.expect(hosts-64, duration, "server.address=_OTHER", "server.port=", "http.request.method=_OTHER")
	r.check(r.spans(hosts)[hosts-1], attrs{"server.address": fmt.Sprintf("host%d.test", hosts-1), "server.port": strconv.Itoa(hosts)})
	r.expect(int64(len(tr.Stats().Circuits)), "holdfast.circuit.state")
	if timed, states := len(r.points(duration)), len(r.points("holdfast.circuit.state")); timed != 65 || states > 65*3 {
		t.Errorf("%d series of durations and %d of states", timed, states)
	}

	tr.Guard().ForceOpen("late")
	r.expect(1, "holdfast.circuit.state", "holdfast.circuit=late", "holdfast.state=open")
	tr.Guard().ForceOpen()
	if states := len(r.points("holdfast.circuit.state")); states > 129*3 {
		t.Errorf("%d series of states with every circuit open", states)
	}
	runtime.KeepAlive(tr)
}

func TestCollectionDuringCalls(t *testing.T) {
	r := newRecorder(t)
	tr := r.transport(configOf(policy.Policy{}), replies(200, 404, 500, 200))
	testkit.Spread(200, 8, func() {
		_ = testkit.Get(t.Context(), tr.Client(), vendorURL)
		r.collect()
	})
	r.expect(200, "holdfast.calls")
	r.expect(200, duration)
	runtime.KeepAlive(tr)
}

// An unhashable provider cannot be compared with another.
type unhashable struct {
	metric.MeterProvider
	_ []int
}

func TestOddOptions(t *testing.T) {
	r := newRecorder(t)
	nothing := otelx.Instrument(nil, otelx.WithPropagator(nil),
		otelx.WithTracerProvider((*sdktrace.TracerProvider)(nil)), otelx.WithMeterProvider((*sdkmetric.MeterProvider)(nil)))
	wrapped := otelx.WithMeterProvider(unhashable{MeterProvider: r.metrics})
	g := r.guard(policy.Policy{Name: "job"}, nothing, otelx.Instrument(wrapped), otelx.Instrument(wrapped), otelx.Instrument(r.options()...))
	succeed(t.Context(), g)
	r.spans(1)
	r.expect(1, "holdfast.calls")
	runtime.KeepAlive(g)

	for _, req := range []*http.Request{nil, {}} {
		if _, err := otelx.Layer(nil)(nil).RoundTrip(req); !policy.NotSent(err) {
			t.Errorf("got %v for %v", err, req)
		}
	}
}

// Before version 1.45, the SDK keeps the context of each exemplar.
func TestMetricsDoNotKeepARequestAlive(t *testing.T) {
	r := newRecorder(t)
	tr := r.transport(rig.NoHold(presets.Default("api")), replies(200))
	req := testkit.Request(t.Context(), t, http.MethodGet, vendorURL, nil)
	sent := weak.Make(req)
	resp, err := tr.RoundTrip(req)
	testkit.Must(t, err)
	testkit.Must(t, resp.Body.Close())
	r.expect(1, duration)
	if !collected(sent) {
		t.Error("the request is still alive")
	}
	var exemplars []metricdata.Exemplar[float64]
	for _, m := range r.collect().ScopeMetrics[0].Metrics {
		if histogram, ok := m.Data.(metricdata.Histogram[float64]); ok {
			exemplars = histogram.DataPoints[0].Exemplars
		}
	}
	if id := r.spans(1)[0].SpanContext().SpanID(); len(exemplars) != 1 || !slices.Equal(exemplars[0].SpanID, id[:]) {
		t.Errorf("the exemplars are %v, want one of the span %v", exemplars, id)
	}
}
