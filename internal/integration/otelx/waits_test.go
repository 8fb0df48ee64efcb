package otelx_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func TestWaitsAndTheReasonToStopAreInTheTrace(t *testing.T) {
	inBubble(t, "", func(r *recorder) {
		cfg := presets.Default("api")
		cfg.Limit.Concurrency = 1
		client := r.transport(cfg, holdfasttest.Status(503).After(12*time.Second)).Client()
		ctx, parent := r.parent()
		testkit.Spread(2, 2, func() { _, _, _ = testkit.Fetch(ctx, client, http.MethodPost, rig.URL, "payload") })
		var got []string
		for _, span := range r.spanLog.Ended() {
			if a := attrsOf(span.Attributes()); span.Name() != http.MethodPost && span.Parent().Equal(parent) {
				got = append(got, strings.Join([]string{span.Name(), span.EndTime().Sub(span.StartTime()).String(), a["holdfast.wait.reason"] + a["holdfast.stop"]}, "|"))
			}
		}
		slices.Sort(got)
		const stopped = "api stopped|0s|the request is not safe to repeat\n"
		testkit.Equal(r, "spans", strings.Join(got, "\n"), stopped+stopped+"api wait|12s|limit")
	})
}

func TestObservingIsMarkedAndAddsNoHeader(t *testing.T) {
	inBubble(t, "", func(r *recorder) {
		cfg := presets.Default("api")
		cfg.Observe = true
		vendor := testkit.InTurn(holdfasttest.Status(200))
		tr := r.transport(cfg, vendor)
		tr.Guard().ForceOpen()
		testkit.Must(r, testkit.Get(r.Context(), tr.Client(), rig.URL))
		r.check(r.spans(1)[0], attrs{"holdfast.observed": "true", "http.response.status_code": "200"})
		r.expect(1, "holdfast.calls", "holdfast.outcome=rejected", "holdfast.observed=true")
		testkit.Equal(r, "headers", len(vendor.Seen()[0].Header), 0)
	})
}

func TestAHoldIsInTheMetrics(t *testing.T) {
	inBubble(t, "", func(r *recorder) {
		client := r.transport(presets.Default("api"), holdfasttest.Status(429, "Retry-After", "10")).Client()
		for range 7 {
			go testkit.Get(r.Context(), client, rig.URL) //nolint:errcheck // it ends with the test
			time.Sleep(time.Millisecond)
		}
		r.expect(1, "holdfast.hold.circuits")
		r.expect(3, "holdfast.hold.waiting")
		r.expect(3, "holdfast.held")
	})
}

func TestRoutesNameSpansAndMetricsAndTenantsDoNot(t *testing.T) {
	inBubble(t, "", func(r *recorder) {
		cfg := presets.Default("api")
		cfg.Routes, cfg.Limit = []policy.Route{{Match: "GET /v1/{kind}"}}, policy.Limit{Rate: 1, PerTenant: true}
		ctx := policy.ContextWithTenant(r.Context(), "acme")
		testkit.Must(r, testkit.Get(ctx, r.transport(cfg, holdfasttest.Status(200)).Client(), rig.URL))
		span := r.spans(1)[0]
		testkit.Equal(r, "name", span.Name(), "GET /v1/{kind}")
		r.check(span, attrs{"url.template": "/v1/{kind}"})
		r.expect(1, "http.client.request.duration", "url.template=/v1/{kind}")
		r.expect(1, "holdfast.circuit.state", "holdfast.circuit=vendor.test GET /v1/{kind}", "holdfast.state=closed")
		testkit.Equal(r, "the tenant is recorded", strings.Contains(r.everything(), "acme"), false)
	})
}
