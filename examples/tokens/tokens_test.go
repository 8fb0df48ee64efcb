package tokens

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// A provider rotates its refresh token at each use, and its API takes only the latest access token.
type provider struct {
	*httptest.Server
	transport                *transport.Transport
	issued, revoked, effects atomic.Int64
	faults                   chan http.HandlerFunc // for the next requests for a token
}

func start(t *testing.T) *provider {
	p := &provider{faults: make(chan http.HandlerFunc, 5)}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	conf := &oauth2.Config{Endpoint: oauth2.Endpoint{TokenURL: p.URL + "/token", AuthStyle: oauth2.AuthStyleInHeader}}
	log, spans := new(testkit.Log), tracetest.NewInMemoryExporter()
	var err error
	p.transport, err = New(p.URL, conf, "hidden-refresh-0", policy.WithLogger(log.Logger()),
		otelx.Instrument(otelx.WithTracerProvider(trace.NewTracerProvider(trace.WithSyncer(spans)))))
	testkit.Must(t, err)
	t.Cleanup(func() {
		if told := fmt.Sprint(spans.GetSpans()) + log.String(); len(spans.GetSpans()) == 0 || strings.Contains(told, "hidden") {
			t.Errorf("want spans and a log with no token, got %s", told)
		}
	})
	testkit.Must(t, p.post(t.Context()))
	p.revoked.Store(1)
	return p
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch n := p.issued.Load(); {
	case r.URL.Path != "/token":
		if body, _ := io.ReadAll(r.Body); string(body) != "order" || n == p.revoked.Load() || r.Header.Get("Authorization") != fmt.Sprint("Bearer hidden-", n) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		p.effects.Add(1)
	case len(p.faults) > 0:
		(<-p.faults)(w, r)
	case r.FormValue("grant_type") == "refresh_token" && r.FormValue("refresh_token") != fmt.Sprint("hidden-refresh-", n):
		refuse(w, r)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":"hidden-%d","refresh_token":"hidden-refresh-%[1]d","expires_in":3600}`, p.issued.Add(1))
	}
}

func refuse(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusBadRequest)
	_, _ = io.WriteString(w, `{"error":"invalid_grant","error_description":"hidden-refresh-1 is revoked"}`)
}

func (p *provider) post(ctx context.Context) error {
	status, _, err := testkit.Fetch(ctx, p.transport.Client(), http.MethodPost, p.URL+"/orders", "order")
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("status %d", status)
	}
	return err
}

func TestOneRefreshServesEveryRefusedWrite(t *testing.T) {
	p := start(t)
	p.faults <- func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "hidden", http.StatusServiceUnavailable) }
	testkit.Spread(50, 50, func() {
		if err := p.post(t.Context()); err != nil {
			t.Error(err)
		}
	})
	testkit.Equal(t, "tokens and effects", [2]int64{p.issued.Load(), p.effects.Load()}, [2]int64{2, 51})
}

func TestRevokedGrant(t *testing.T) {
	p := start(t)
	for range cap(p.faults) {
		p.faults <- refuse
	}
	for range 30 {
		if err := p.post(t.Context()); !errors.Is(err, ErrRefused) || !policy.NotSent(err) || strings.Contains(err.Error(), "hidden") {
			t.Fatalf("got %v", err)
		}
	}
	testkit.Equal(t, "requests for a token", cap(p.faults)-len(p.faults), 1)
	testkit.Equal(t, "failures", p.transport.Stats().Failures, 0)
}

func TestTokenEndpointHangs(t *testing.T) {
	p := start(t)
	p.faults <- func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }
	if err := p.post(policy.ContextWithTimeout(t.Context(), 500*time.Millisecond)); !errors.Is(err, policy.ErrTimeout) || !policy.NotSent(err) {
		t.Errorf("got %v", err)
	}
	testkit.Equal(t, "failures", p.transport.Stats().Failures, 0)
}

func TestClientCredentials(t *testing.T) {
	conf := &clientcredentials.Config{TokenURL: start(t).URL + "/token"}
	fetch := Fetch("", func(ctx context.Context, _ string) oauth2.TokenSource { return conf.TokenSource(ctx) })
	for _, want := range []string{"hidden-2", "hidden-3"} {
		token, _, err := fetch(t.Context())
		testkit.Must(t, err)
		testkit.Equal(t, "token", token, want)
	}
}
