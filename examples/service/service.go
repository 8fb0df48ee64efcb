package main

import (
	"encoding/json"
	"net/http"
	"os"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stripe/stripe-go/v85"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/dashboard"
)

type service struct {
	mux       *transport.Mux
	metrics   *prometheus.Registry
	stripe    *stripe.Client
	openai    openai.Client
	model     string
	stockHost string
}

func newService(stockHost, model string, opts ...transport.Option) (*service, error) {
	metrics := prometheus.NewRegistry()
	exporter, err := otelprom.New(otelprom.WithRegisterer(metrics))
	if err != nil {
		return nil, err
	}
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))
	mux, err := presets.ByHost(append(opts, otelx.Instrument(otelx.WithMeterProvider(meters)))...)
	if err != nil {
		return nil, err
	}
	if err := mux.Handle(presets.Default("stock"), []string{stockHost}); err != nil {
		return nil, err
	}

	// The SDKs' own retries are off, or they multiply holdfast's.
	backends := stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		HTTPClient:        mux.Client(),
		MaxNetworkRetries: stripe.Int64(0),
		LeveledLogger:     &stripe.LeveledLogger{Level: stripe.LevelNull},
	})
	return &service{
		mux:       mux,
		metrics:   metrics,
		stripe:    stripe.NewClient(os.Getenv("STRIPE_SECRET_KEY"), stripe.WithBackends(backends)),
		openai:    openai.NewClient(option.WithHTTPClient(mux.Client()), option.WithMaxRetries(0)),
		model:     model,
		stockHost: stockHost,
	}, nil
}

func (s *service) admin() http.Handler {
	routes := http.NewServeMux()
	routes.Handle("GET /dashboard", dashboard.Handler(nil, dashboard.WithMux(s.mux)))
	routes.Handle("GET /metrics", promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /status", s.status)
	return routes
}

// status is for people. It answers 200 whatever the vendors do, since this process is well.
func (s *service) status(w http.ResponseWriter, _ *http.Request) {
	health := map[string]policy.Health{}
	for _, g := range s.mux.Guards() {
		stats := g.Stats()
		health[stats.Name] = stats.Health
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(health) // it fails only if the viewer has gone
}
