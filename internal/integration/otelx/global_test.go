package otelx_test

import (
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// The globals can be set late only once, so this runs in a process of its own.
func TestGlobalsSetAfterConstruction(t *testing.T) {
	const child = "OTELX_TEST_CHILD"
	if os.Getenv(child) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	traced := 0
	build := func() *transport.Transport {
		tr := rig.Transport(t, rig.NoHold(presets.Default("api")), otelx.Instrument(),
			transport.WithBase(holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
				traced += len(req.Header["Traceparent"])
				return testkit.Reply(200, "answer"), nil
			})))
		return tr
	}
	early := build()
	_ = testkit.Get(t.Context(), early.Client(), vendorURL)

	r := newRecorder(t)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { t.Error(err) }))
	otel.SetTracerProvider(r.traces)
	otel.SetMeterProvider(r.metrics)
	otel.SetTextMapPropagator(w3c)
	late := build()
	_ = testkit.Get(t.Context(), early.Client(), vendorURL)
	_ = testkit.Get(t.Context(), late.Client(), vendorURL)

	r.spans(2)
	r.expect(2, duration)
	r.expect(3, "holdfast.calls")
	r.expect(2, "holdfast.circuit.state", "holdfast.state=closed")
	if traced != 2 {
		t.Errorf("%d requests had a traceparent, want 2", traced)
	}
	runtime.KeepAlive([]any{early, late})
}
