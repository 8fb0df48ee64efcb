package otelx_test

import (
	"net/http"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// tracedBothWays sends a request through Instrument and through Layer, checks
// that the two spans agree on the attribute key, and returns its value.
func tracedBothWays(t *testing.T, cfg transport.Config, method, url, key string, opts ...otelx.Option) string {
	t.Helper()
	recorder := tracetest.NewSpanRecorder()
	opts = append(opts, otelx.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))))
	base := holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) { return testkit.Reply(200, "ok"), nil })
	whole, err := transport.New(cfg, transport.WithBase(base), otelx.Instrument(opts...))
	if err != nil {
		t.Fatal(err)
	}
	for _, rt := range []http.RoundTripper{whole, transport.Chain(base, otelx.Layer(&cfg.Rules, opts...))} {
		if _, _, err := testkit.Fetch(t.Context(), &http.Client{Transport: rt}, method, url, ""); err != nil {
			t.Fatal(err)
		}
	}
	var values []string
	for _, span := range recorder.Ended() {
		for _, attr := range span.Attributes() {
			if string(attr.Key) == key {
				values = append(values, attr.Value.AsString())
			}
		}
	}
	if len(values) != 2 || values[0] != values[1] {
		t.Fatalf("the spans have %s = %q, want one value twice", key, values)
	}
	return values[0]
}

func TestPathsAreMaskedByDefault(t *testing.T) {
	const host = "https://vendor.test"
	for path, want := range map[string]string{
		"/bot123456:TOKEN/sendMessage":     "/*/sendMessage",
		"/services/T000/B000/XXXXXXXX":     "/services/*/*/*",
		"/hooks/correcthorse":              "/hooks/*",
		"/swordfish":                       "/*",
		"/api/v4/users/ann;sid=1/projects": "/api/v4/users/*/projects",
		"/docs/UK-Sanctions-List.xml":      "/docs/UK-Sanctions-List.xml",
	} {
		want = host + strings.ReplaceAll(want, "*", "REDACTED")
		for _, cfg := range []transport.Config{rig.NoHold(presets.Default("x")), presets.OFSI()} {
			if got := tracedBothWays(t, cfg, "GET", host+path, "url.full"); got != want {
				t.Errorf("%s: got %s, want %s", cfg.Name, got, want)
			}
		}
		cfg := rig.NoHold(presets.Default("x"))
		cfg.Rules.MaskPath = func(path string) string { return path }
		if got := tracedBothWays(t, cfg, "GET", host+path, "url.full"); got != host+path {
			t.Errorf("got %s, want %s whole", got, path)
		}
	}
}

func TestKnownMethodsCanBeReplaced(t *testing.T) {
	for _, c := range []struct {
		env          string
		option       otelx.Option
		method, want string
	}{
		{"", nil, "QUERY", "QUERY"},
		{"", nil, "PROPFIND", "_OTHER"},
		{"GET, PROPFIND", nil, "PROPFIND", "PROPFIND"},
		{"GET,PROPFIND", nil, "propfind", "_OTHER"},
		{"PROPFIND", nil, "GET", "_OTHER"},
		{"PROPFIND", otelx.WithKnownMethods("PURGE"), "PURGE", "PURGE"},
		{"PROPFIND", otelx.WithKnownMethods("PURGE"), "PROPFIND", "_OTHER"},
		{"", otelx.WithKnownMethods(), "GET", "_OTHER"},
	} {
		t.Setenv("OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS", c.env)
		if got := tracedBothWays(t, rig.NoHold(presets.Default("x")), c.method, "https://vendor.test", "http.request.method", c.option); got != c.want {
			t.Errorf("with %q in the environment, %s is recorded as %s, want %s", c.env, c.method, got, c.want)
		}
	}
}
