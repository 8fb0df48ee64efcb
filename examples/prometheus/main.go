// Prometheus serves holdfast's metrics at /metrics. So that there is something to
// see, it calls a vendor of its own that is down, and runs a job that gives up.
//
//	go run ./examples/prometheus
//	curl http://127.0.0.1:9464/metrics
//
// alerts.yml has alert rules for these metrics.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:9464", "where to serve the metrics")
	flag.Parse()
	log.Fatal(policy.Redact(run(*addr)))
}

func run(addr string) error {
	vendor := deadVendor()
	defer vendor.Close()
	metrics, err := metricsHandler()
	if err != nil {
		return err
	}
	app, err := newApp(vendor.URL, 30*time.Second)
	if err != nil {
		return err
	}
	go func() {
		for range time.Tick(time.Second) {
			go func() { _ = app.fetch(context.Background()) }() // the metrics tell the story
		}
	}()
	go func() { _ = app.sync(context.Background()) }()

	log.Printf("serving http://%s/metrics", addr)
	server := &http.Server{Addr: addr, Handler: metrics, ReadHeaderTimeout: 10 * time.Second}
	return server.ListenAndServe()
}

// metricsHandler sets the global meter provider, and returns a handler that serves it.
func metricsHandler() (http.Handler, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprom.New(otelprom.WithRegisterer(registry))
	if err != nil {
		return nil, err
	}
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter)))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return mux, nil
}

type app struct {
	url    string
	client *http.Client
	job    *policy.Guard
}

// newApp returns an application whose calls wait for the vendor for as long as patience.
func newApp(url string, patience time.Duration) (*app, error) {
	cfg := presets.Default("prices")
	cfg.Timeout.Total, cfg.Retry.Hold = patience, patience
	cfg.Retry.Base = 10 * time.Millisecond
	cfg.Limit.Concurrency = 10
	t, err := transport.New(cfg, otelx.Instrument())
	if err != nil {
		return nil, err
	}
	nightly := presets.OFSISync()
	nightly.Retry.Waits = []time.Duration{10 * time.Millisecond} // the preset takes 80 minutes to give up
	job, err := policy.NewGuard(nightly, otelx.Instrument())
	if err != nil {
		return nil, err
	}
	return &app{url: url, client: t.Client(), job: job}, nil
}

func (a *app) fetch(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.url+"/prices?apikey=hunter2", nil)
	if err != nil {
		return err
	}
	resp, err := a.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return nil
}

func (a *app) sync(ctx context.Context) error {
	_, err := policy.Do(ctx, a.job, func(ctx context.Context) (struct{}, error) { return struct{}{}, a.fetch(ctx) })
	return err
}

func deadVendor() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
}
