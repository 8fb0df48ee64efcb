package otelx

import (
	"reflect"
	"slices"
	"sync"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/semconv/v1.43.0/httpconv"
)

// durationBuckets are the conventions', continued to the presets' timeouts.
var durationBuckets = []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 30, 60, 90, 120, 180, 300, 600}

// meters are the instruments of one provider. All its guards share them, so that
// those with the same name can be added up.
type meters struct {
	provider   metric.MeterProvider
	duration   metric.Float64Histogram
	giveUps    metric.Int64Counter
	lastGiveUp metric.Int64Gauge
	observed   observed
	roster     roster
}

// allMeters is weak, so that a dropped provider can be collected. Until then its
// callback keeps its meters alive.
var allMeters struct {
	sync.Mutex
	list []weak.Pointer[meters]
}

func metersOf(provider metric.MeterProvider) *meters {
	if !reflect.ValueOf(provider).Comparable() {
		return newMeters(provider)
	}
	allMeters.Lock()
	defer allMeters.Unlock()
	allMeters.list = slices.DeleteFunc(allMeters.list, func(p weak.Pointer[meters]) bool { return p.Value() == nil })
	for _, p := range allMeters.list {
		if m := p.Value(); m != nil && m.provider == provider {
			return m
		}
	}
	m := newMeters(provider)
	allMeters.list = append(allMeters.list, weak.Make(m))
	return m
}

func newMeters(provider metric.MeterProvider) *meters {
	meter := provider.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL))
	// Its constructor would put the default buckets in place of ours.
	var duration httpconv.ClientRequestDuration
	m := &meters{
		provider: provider,
		duration: reported(meter.Float64Histogram(duration.Name(), metric.WithUnit(duration.Unit()),
			metric.WithDescription(duration.Description()), metric.WithExplicitBucketBoundaries(durationBuckets...))),
		giveUps: reported(meter.Int64Counter("holdfast.give_ups", metric.WithUnit("{call}"),
			metric.WithDescription("Calls that failed for good under Retry.ReportGiveUp."))),
		lastGiveUp: reported(meter.Int64Gauge("holdfast.last_give_up", metric.WithUnit("s"),
			metric.WithDescription("Unix time of the latest give-up."))),
	}
	var all []metric.Observable
	m.observed, all = newObserved(meter)
	reported(meter.RegisterCallback(m.collect, all...))
	return m
}

// reported hands err to OpenTelemetry's error handler. A fault in a provider, such
// as a wrong view, is no reason to refuse calls.
func reported[T any](v T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return v
}
