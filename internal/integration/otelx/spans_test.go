package otelx_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"reflect"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/baggage"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func inBubble(t *testing.T, name string, test func(*recorder)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(newRecorder(t)) }) })
}

func configOf(p policy.Policy) transport.Config {
	p.Name = "api"
	return transport.Config{Policy: p}
}

// silentBody answers 200, then sends nothing until the request's context ends.
func silentBody(req *http.Request, _ []byte) (*http.Response, error) {
	body, w := io.Pipe()
	context.AfterFunc(req.Context(), func() { w.CloseWithError(errors.New("stopped")) })
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func TestTimeoutsAreErrors(t *testing.T) {
	const s = time.Second
	for name, test := range map[string]struct {
		timeout          policy.Timeout
		base             holdfasttest.Behavior
		unread           bool
		deadline, client time.Duration
	}{
		"total":                    {timeout: policy.Timeout{Total: s}, base: holdfasttest.Hang},
		"attempt":                  {timeout: policy.Timeout{Attempt: s}, base: holdfasttest.Hang},
		"total in the body":        {timeout: policy.Timeout{Total: s}, base: silentBody},
		"idle":                     {timeout: policy.Timeout{Idle: s, Attempt: s}, base: silentBody},
		"body never touched":       {timeout: policy.Timeout{Total: s}, base: silentBody, unread: true},
		"untouched, under Attempt": {timeout: policy.Timeout{Total: s, Attempt: s}, base: silentBody, unread: true},
		"the caller's deadline":    {base: silentBody, unread: true, deadline: s},
		"the client's timeout":     {base: holdfasttest.Hang, client: s},
	} {
		for range 20 { // several goroutines race to end the span
			inBubble(t, name, func(r *recorder) {
				ctx, cancel := context.WithTimeout(r.Context(), cmp.Or(test.deadline, time.Minute))
				defer cancel()
				client := r.transport(configOf(policy.Policy{Timeout: test.timeout}), test.base).Client()
				if client.Timeout = test.client; test.unread {
					testkit.Open(r, client, testkit.Request(ctx, r, http.MethodGet, vendorURL, nil))
				} else if err := testkit.Get(ctx, client, vendorURL); err == nil {
					r.Error("no error")
				}
				span := r.spans(1)[0]
				r.check(span, attrs{"error.type": "timeout"})
				if took := span.EndTime().Sub(span.StartTime()); took != s {
					r.Errorf("the span lasted %v", took)
				}
			})
		}
	}
	inBubble(t, "alone", func(r *recorder) {
		ctx, cancel := context.WithTimeout(r.Context(), s)
		defer cancel()
		testkit.Open(r, r.alone(nil, holdfasttest.Behavior(silentBody)), testkit.Request(ctx, r, http.MethodGet, vendorURL, nil))
		r.check(r.spans(1)[0], attrs{"error.type": "timeout"})
	})
}

func TestWhatIsNoError(t *testing.T) {
	inBubble(t, "a cancellation with a cause", func(r *recorder) {
		ctx, cancel := context.WithCancelCause(r.Context())
		time.AfterFunc(time.Second, func() { cancel(errors.New("user left")) })
		_ = testkit.Get(ctx, r.alone(nil, holdfasttest.Hang), vendorURL)
		r.check(r.spans(1)[0], attrs{"error.type": "", "holdfast.cancelled": "true"})
		r.expect(1, duration, "error.type=", "http.response.status_code=")
	})
	inBubble(t, "a stream that outlives Total", func(r *recorder) {
		cfg := configOf(policy.Policy{Timeout: policy.Timeout{Total: time.Second, Attempt: time.Second}})
		tr := r.transport(cfg, holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) {
			return testkit.Reply(200, "data: x\n\n", "Content-Type", "text/event-stream"), nil
		}))
		resp := testkit.Open(r, tr.Client(), testkit.Request(r.Context(), r, http.MethodGet, vendorURL, nil))
		time.Sleep(time.Minute)
		resp.Body.Close()
		r.check(r.spans(1)[0], attrs{"error.type": "", "holdfast.cancelled": ""})
	})
	inBubble(t, "a lost race", func(r *recorder) {
		var sent atomic.Int64
		tr := r.transport(configOf(policy.Policy{Retry: policy.Retry{HedgeAfter: time.Second}}),
			holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
				if sent.Add(1) == 10 { // the calls before it earn the hedge
					return holdfasttest.Hang(req, nil)
				}
				return testkit.Reply(200, "answer"), nil
			}))
		for range 10 {
			_ = testkit.Get(r.Context(), tr.Client(), vendorURL)
		}
		spans := r.spans(11)
		r.check(spans[9], attrs{"error.type": "", "holdfast.cancelled": "true", "holdfast.hedge": ""})
		r.check(spans[10], attrs{"error.type": "", "holdfast.hedge": "true", "holdfast.wait": "1", "http.request.resend_count": "1"})
		r.expect(1, "holdfast.hedges")
	})
}

func TestRetryRecordsItsWait(t *testing.T) {
	inBubble(t, "HTTP", func(r *recorder) {
		tr := r.transport(configOf(policy.Policy{Retry: policy.Retry{Waits: []time.Duration{1500 * time.Millisecond}}}), replies(503, 200))
		_ = testkit.Get(policy.ContextWithCircuit(r.Context(), "eu"), tr.Client(), vendorURL)
		for i, span := range r.spans(2) {
			r.check(span, attrs{"holdfast.circuit": "eu", "holdfast.wait": []string{"", "1.5"}[i], "server.port": "443"})
		}
	})
}

func TestRefusalsGetAnInternalSpan(t *testing.T) {
	inBubble(t, "limit, then breaker", func(r *recorder) {
		tr := r.transport(configOf(policy.Policy{Limit: policy.Limit{Concurrency: 1, Queue: -1}}), replies(200))
		ctx, parent := r.parent()
		held := testkit.Open(r, tr.Client(), testkit.Request(ctx, r, http.MethodGet, vendorURL, nil))
		defer held.Body.Close()
		_ = testkit.Get(ctx, tr.Client(), vendorURL)
		tr.Guard().ForceOpen()
		_ = testkit.Get(ctx, tr.Client(), vendorURL)
		for i, span := range r.spans(2) {
			r.check(span, attrs{"error.type": []string{"limit_reached", "circuit_open"}[i], "holdfast.name": "api", "holdfast.circuit": "vendor.test"})
			if span.Name() != "api refused" || span.SpanKind() != trace.SpanKindInternal || span.Parent().SpanID() != parent.SpanID() {
				r.Errorf("span %q of kind %v under %v", span.Name(), span.SpanKind(), span.Parent().SpanID())
			}
		}
	})
}

func TestDo(t *testing.T) {
	inBubble(t, "each attempt is the parent of its work", func(r *recorder) {
		client := r.transport(presets.OFSI(), replies(500, 200)).Client()
		_, _ = policy.Do(r.Context(), r.guard(presets.OFSISync()), func(ctx context.Context) (int, error) {
			if status, _, _ := testkit.Fetch(ctx, client, http.MethodGet, vendorURL, ""); status != http.StatusOK {
				return 0, errors.New("no list")
			}
			return 0, nil
		})
		spans := r.spans(4)
		r.check(spans[1], attrs{"holdfast.name": "OFSISync", "error.type": "_OTHER", "holdfast.resend_count": ""})
		r.check(spans[2], attrs{"holdfast.name": "OFSI", "http.request.resend_count": ""})
		r.check(spans[3], attrs{"error.type": "", "holdfast.resend_count": "1", "holdfast.wait": "300"})
		if job := spans[3]; job.Name() != "OFSISync attempt" || job.SpanKind() != trace.SpanKindInternal ||
			spans[2].Parent().SpanID() != job.SpanContext().SpanID() {
			r.Errorf("span %q of kind %v is not the parent of the request", job.Name(), job.SpanKind())
		}
	})
	type work = func(context.Context, context.CancelFunc) error
	returns := func(err error) work { return func(context.Context, context.CancelFunc) error { return err } }
	for name, test := range map[string]struct {
		work      work
		errorType string
	}{
		"expected":  {returns(policy.Expected(errors.New("no such row"))), ""},
		"cancelled": {func(_ context.Context, cancel context.CancelFunc) error { cancel(); return io.EOF }, ""},
		"timed out": {func(ctx context.Context, _ context.CancelFunc) error { <-ctx.Done(); return io.EOF }, "timeout"},
		"refused":   {returns(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}), "connect"},
		"reset":     {returns(&net.OpError{Op: "read", Err: syscall.ECONNRESET}), "connection_lost"},
	} {
		inBubble(t, name, func(r *recorder) {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			g := r.guard(policy.Policy{Name: "job", Timeout: policy.Timeout{Attempt: time.Second}})
			_, _ = policy.Do(ctx, g, func(ctx context.Context) (int, error) { return 0, test.work(ctx, cancel) })
			r.check(r.spans(1)[0], attrs{"error.type": test.errorType})
		})
	}
}

func TestPanicEndsTheSpanAndIsNotQuoted(t *testing.T) {
	r := newRecorder(t)
	client := r.alone(nil, holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) { panic("MARKER") }))
	func() {
		defer func() {
			if got := recover(); got != "MARKER" {
				t.Errorf("recovered %v", got)
			}
		}()
		_, _ = policy.Do(r.Context(), r.guard(policy.Policy{Name: "job"}), func(ctx context.Context) (int, error) {
			return 0, testkit.Get(ctx, client, vendorURL)
		})
	}()
	for _, span := range r.spans(2) {
		r.check(span, attrs{"error.type": "panic"})
	}
	if all := r.everything(); strings.Contains(all, "MARKER") {
		t.Error(all)
	}
}

func TestPanicInMaskPathClosesTheResponse(t *testing.T) {
	r := newRecorder(t)
	body, w := io.Pipe()
	client := r.alone(&transport.Rules{MaskPath: func(string) string { panic("mask") }},
		holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
		}))
	defer func() {
		raised := recover()
		w.Close()
		if _, err := body.Read(nil); raised != "mask" || !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("recovered %v, and the body reads %v", raised, err)
		}
		r.check(r.spans(1)[0], attrs{"error.type": "panic"})
	}()
	_ = testkit.Get(t.Context(), client, vendorURL)
}

func TestHeaders(t *testing.T) {
	bag, _ := baggage.Parse("user=alice")
	state, _ := trace.ParseTraceState("new=1")
	twilio := rig.NoHold(presets.Twilio())
	for name, test := range map[string]struct {
		rules *transport.Rules
		state trace.TraceState
		want  http.Header // but for Traceparent
	}{
		"stale state goes":  {want: http.Header{"Accept": {"a", "added"}, "Baggage": {"user=alice"}}},
		"new state is sent": {state: state, want: http.Header{"Accept": {"a", "added"}, "Baggage": {"user=alice"}, "Tracestate": {"new=1"}}},
		"vendor":            {rules: &twilio.Rules, state: state, want: http.Header{"Accept": {"a", "added"}}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRecorder(t)
			_, parent := r.parent()
			ctx := baggage.ContextWithBaggage(trace.ContextWithSpanContext(t.Context(), parent.WithTraceState(test.state)), bag)
			shared := http.Header{
				"Accept": append(make([]string, 0, 2), "a"), "traceparent": {"old"}, "Traceparent": {"old"}, "Tracestate": {"old=1"}, "baggage": {"old=1"},
			}
			before := shared.Clone()
			client := r.alone(test.rules, holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
				req.Header.Add("Accept", "added")
				got := maps.Clone(req.Header)
				if sent := strings.Contains(got.Get("Traceparent"), parent.TraceID().String()); sent {
					got.Del("Traceparent")
				} else if test.rules == nil {
					t.Error("no traceparent")
				}
				if !reflect.DeepEqual(got, test.want) || (test.rules != nil && len(got) != len(req.Header)) {
					t.Errorf("sent %v, want %v", req.Header, test.want)
				}
				return testkit.Reply(204, ""), nil
			}))
			testkit.Spread(50, 50, func() {
				req := testkit.Request(ctx, r, http.MethodGet, vendorURL, nil)
				req.Header = shared
				if resp, err := client.Transport.RoundTrip(req); err != nil || resp.Request != req {
					t.Errorf("got %v, %v", resp, err)
				}
			})
			if !reflect.DeepEqual(shared, before) || shared["Accept"][:2][1] != "" {
				t.Errorf("the caller's headers are now %v", shared)
			}
		})
	}
}

func TestVendorStackSendsNoTraceHeaders(t *testing.T) {
	r := newRecorder(t)
	ctx, parent := r.parent()
	tr := r.transport(rig.NoHold(presets.Stripe()), holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		if len(req.Header) > 0 {
			t.Errorf("sent %v", req.Header)
		}
		return testkit.Reply(204, ""), nil
	}))
	_ = testkit.Get(ctx, tr.Client(), vendorURL)
	if got := r.spans(1)[0].Parent(); !got.Equal(parent) {
		t.Errorf("the span is under %v", got)
	}
}

type sampler struct {
	sdktrace.Sampler
	saw attrs
}

func (s *sampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	s.saw = attrsOf(p.Attributes)
	return s.Sampler.ShouldSample(p)
}

func TestUnsampledCallIsStillPropagatedAndTimed(t *testing.T) {
	s := &sampler{Sampler: sdktrace.NeverSample()}
	r := newRecorder(t, sdktrace.WithSampler(s))
	var sent string
	tr := r.transport(rig.NoHold(presets.Default("api")), holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		sent = req.Header.Get("Traceparent")
		return testkit.Reply(200, "answer"), nil
	}))
	_ = testkit.Get(t.Context(), tr.Client(), "http://Vendor.TEST/")
	want := attrs{"http.request.method": "GET", "server.address": "vendor.test", "server.port": "80", "holdfast.name": "api"}
	if !maps.Equal(s.saw, want) || !strings.HasSuffix(sent, "-00") {
		t.Errorf("the sampler saw %v, and the vendor %q", s.saw, sent)
	}
	r.expect(1, duration, "server.address=vendor.test")
}

func TestOddTextIsBoundedAndValid(t *testing.T) {
	r := newRecorder(t)
	odd := "\xff" + strings.Repeat("é", 5000)
	req := testkit.Request(policy.ContextWithCircuit(t.Context(), odd), r, http.MethodGet, vendorURL, nil)
	req.Method, req.URL.Host, req.URL.RawQuery = odd, odd, odd+"=1"
	testkit.Open(r, r.transport(rig.NoHold(presets.Default("\xff")), replies(204)).Client(), req)
	span := r.spans(1)[0]
	r.check(span, attrs{"http.request.method": "_OTHER"})
	got := attrsOf(span.Attributes())
	for key, value := range got {
		if len(value) > 2100 {
			t.Errorf("%s has %d bytes", key, len(value))
		}
	}
	if span.Name() != "HTTP" || got["http.request.method_original"] == "" || !utf8.ValidString(r.everything()) {
		t.Errorf("recorded %.2000q", r.everything())
	}
}

// net/http derives a context from each request's.
func TestDerivingAContextStartsNoGoroutine(t *testing.T) {
	const children = 200
	derive := func(ctx context.Context) {
		before := runtime.NumGoroutine()
		for range children {
			_, cancel := context.WithCancel(ctx)
			t.Cleanup(cancel)
		}
		if started := runtime.NumGoroutine() - before; started > children/2 {
			t.Errorf("%d contexts started %d goroutines", children, started)
		}
	}
	r := newRecorder(t)
	tr := r.transport(rig.NoHold(presets.Default("api")), holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		derive(req.Context())
		return testkit.Reply(204, ""), nil
	}))
	_, _ = policy.Do(t.Context(), r.guard(policy.Policy{Name: "job"}), func(ctx context.Context) (int, error) {
		derive(ctx)
		return 0, testkit.Get(ctx, tr.Client(), vendorURL)
	})
	r.spans(2)
}
