package bench

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

const apiURL = "https://api.vendor.test/v1/things?page=2"

// eachContender runs f as one sub-benchmark for each, the bare base included.
func eachContender(b *testing.B, row string, f func(*testing.B, contender)) {
	for _, c := range append([]contender{bare}, rivals...) {
		b.Run("row="+row+"/lib="+c.name, func(b *testing.B) {
			b.ReportAllocs()
			f(b, c)
		})
	}
}

func loop(b *testing.B, call func() error) {
	for b.Loop() {
		if err := call(); err != nil {
			b.Fatal(err)
		}
	}
}

func sdk(sampler sdktrace.Sampler) *sdktrace.TracerProvider {
	return sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler))
}

// BenchmarkCall is one healthy call at a time, on a stub.
func BenchmarkCall(b *testing.B) {
	kib, mib := make([]byte, 1<<10), make([]byte, 1<<20)
	oneShot := func(c *caller, _ *stub) { c.req.GetBody, c.opaque = nil, true }
	event := []byte(`data: {"choices":[{"delta":{"content":"word"}}]}` + "\n\n")
	for _, row := range []struct {
		name    string
		payload []byte
		tel     func() *telemetry
		adjust  func(*caller, *stub)
	}{
		{name: "GET"},
		{name: "POST", payload: kib},
		{name: "POST-traced-noop", payload: kib, tel: func() *telemetry {
			return &telemetry{tracenoop.NewTracerProvider(), metricnoop.NewMeterProvider()}
		}},
		{name: "POST-traced-unsampled", payload: kib, tel: func() *telemetry {
			return &telemetry{sdk(sdktrace.NeverSample()), metricnoop.NewMeterProvider()}
		}},
		{name: "POST-sampled-metrics", payload: kib, tel: func() *telemetry {
			return &telemetry{sdk(sdktrace.AlwaysSample()), sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))}
		}},
		{name: "GET-cancellable", adjust: func(c *caller, _ *stub) { c.req = c.req.WithContext(b.Context()) }},
		{name: "GET-404", adjust: func(_ *caller, s *stub) { s.status = http.StatusNotFound }},
		{name: "POST-no-GetBody", payload: kib, adjust: func(c *caller, _ *stub) { c.req.GetBody = nil }},
		{name: "POST-one-shot", payload: kib, adjust: oneShot},
		{name: "POST-1MiB-one-shot", payload: mib, adjust: oneShot},
		{name: "POST-1MiB", payload: mib},
		{name: "POST-1MiB-no-GetBody", payload: mib, adjust: func(c *caller, _ *stub) { c.req.GetBody = nil }},
		{name: "GET-1MiB", adjust: func(_ *caller, s *stub) { s.answer = mib }},
		{name: "stream-10000-events", adjust: func(_ *caller, s *stub) {
			s.header.Set("Content-Type", "text/event-stream")
			s.answer, s.chunk = bytes.Repeat(event, 10_000), len(event)
		}},
	} {
		eachContender(b, row.name, func(b *testing.B, c contender) {
			method, base := http.MethodGet, newStub()
			if row.payload != nil {
				method = http.MethodPost
			}
			caller := newCaller(context.Background(), b, method, apiURL, row.payload)
			if row.adjust != nil {
				row.adjust(caller, base)
			}
			var tel *telemetry
			if row.tel != nil {
				tel = row.tel()
			}
			rt := c.wrap(b, base, tel)
			loop(b, func() error { return caller.call(rt) })
		})
	}
}

// BenchmarkTimeoutOnly is the least that any of the contenders must do for a cancellable GET:
// context.WithTimeout, cancelled when the body is closed.
func BenchmarkTimeoutOnly(b *testing.B) {
	for _, c := range []contender{bare, peer("timeout", func(next http.RoundTripper) http.RoundTripper { return withTimeout(next, totalTimeout) })} {
		b.Run("lib="+c.name, func(b *testing.B) {
			rt, caller := c.wrap(b, newStub(), nil), newCaller(b.Context(), b, http.MethodGet, apiURL, nil)
			loop(b, func() error { return caller.call(rt) })
		})
	}
}

// BenchmarkRefusal has no bare row: a refusal never reaches the base.
func BenchmarkRefusal(b *testing.B) {
	for _, c := range rivals {
		base := newStub()
		base.status = http.StatusServiceUnavailable
		rt := c.wrap(b, base, nil)
		if c.name == holdfast.name {
			cfg := presets.Default("api")
			cfg.Retry.Hold, cfg.Retry.Attempts = 0, 4 // or it would take 30 s to open
			rt = newHoldfast(b, cfg, base, nil)
		}
		b.Run("row=refusal/lib="+c.name, func(b *testing.B) {
			b.ReportAllocs()
			testkit.Spread(20, 20, func() { _ = newCaller(context.Background(), b, http.MethodGet, apiURL, nil).call(rt) })
			caller := newCaller(context.Background(), b, http.MethodGet, apiURL, nil)
			for b.Loop() {
				if caller.call(rt) == nil {
					b.Fatal("the circuit is closed")
				}
			}
		})
	}
}

// BenchmarkHosts gives holdfast a circuit for each host; the peers have one for all.
func BenchmarkHosts(b *testing.B) {
	eachContender(b, "GET-1000-hosts", func(b *testing.B, c contender) {
		rt := c.wrap(b, newStub(), nil)
		requests := make([]*http.Request, 1000)
		for i := range requests {
			requests[i] = newCaller(context.Background(), b, http.MethodGet, fmt.Sprintf("https://host%d.test/", i), nil).req
		}
		caller, next := new(caller), 0
		loop(b, func() error {
			caller.req, next = requests[next], (next+1)%len(requests)
			return caller.call(rt)
		})
	})
}

// BenchmarkDo guards a plain function. Like the stub, it only derives a context.
func BenchmarkDo(b *testing.B) {
	work := func(ctx context.Context) (int, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return 1, ctx.Err()
	}
	guard, err := policy.NewGuard(presets.Default("api").Policy)
	if err != nil {
		b.Fatal(err)
	}
	breaker := newGobreaker[int](openFor)
	executor := failsafe.With(circuitbreaker.NewWithDefaults[int](), timeout.New[int](totalTimeout), retrypolicy.NewWithDefaults[int]())
	ctx := context.Background()
	ways := map[string]func() (int, error){
		"bare":     func() (int, error) { return work(ctx) },
		"holdfast": func() (int, error) { return policy.Do(ctx, guard, work) },
		// go-retryablehttp cannot run a function, so this peer has no retries.
		"retryablehttp": func() (int, error) {
			return breaker.Execute(func() (int, error) {
				ctx, cancel := context.WithTimeout(ctx, totalTimeout)
				defer cancel()
				return work(ctx)
			})
		},
		"failsafe": func() (int, error) {
			return executor.GetWithExecution(func(e failsafe.Execution[int]) (int, error) { return work(e.Context()) })
		},
	}
	eachContender(b, "Do", func(b *testing.B, c contender) {
		do := ways[c.name]
		loop(b, func() error {
			_, err := do()
			return err
		})
	})
}
