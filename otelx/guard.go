package otelx

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
)

// A guardTracer is the telemetry of one guard. It must hold no pointer to the
// guard, whose collection ends its metrics.
type guardTracer struct {
	*telemetry
	name attribute.KeyValue // zero until attached
}

func (t *guardTracer) attach(g *circuit.Guard) error {
	if g.Observer() != call.Observer(t) {
		return nil // a later Instrument has taken its place
	}
	name := clean(g.Name())
	t.name = nameKey.String(name)
	if g.Settings().Retry.ReportGiveUp {
		t.meters.giveUps.Add(context.Background(), 0, metric.WithAttributes(t.name)) // a series that starts at 1 shows no increase
	}
	t.meters.roster.add(name, g)
	return nil
}

// hear records a give-up at once, and not at collection: by then the job may have
// dropped its guard.
func (t *guardTracer) hear(_ string, e circuit.Event) {
	if e.Kind == circuit.GaveUp && t.name.Valid() {
		ctx, named := context.Background(), metric.WithAttributes(t.name)
		t.meters.giveUps.Add(ctx, 1, named)
		t.meters.lastGiveUp.Record(ctx, e.Time.Unix(), named)
	}
}

// Refused implements call.Observer.
func (t *guardTracer) Refused(ctx context.Context, a call.Info, err error) {
	_, span := t.start(ctx, "refused", &a)
	faultOf(err, nil).end(span)
}

// Waited implements call.Observer.
func (t *guardTracer) Waited(ctx context.Context, a call.Info, wait call.Step) {
	_, span := t.start(ctx, "wait", &a, trace.WithTimestamp(wait.Began))
	span.SetAttributes(waitReasonKey.String(string(wait.Kind)))
	span.End()
}

// Stopped implements call.Observer. The attempt's own span has ended by now, so the
// reason gets one of its own.
func (t *guardTracer) Stopped(ctx context.Context, a call.Info, why call.Stop) {
	_, span := t.start(ctx, "stopped", &a)
	span.SetAttributes(stopKey.String(why.String()))
	span.End()
}

// Began implements call.Observer.
func (t *guardTracer) Began(ctx context.Context, a call.Info) (context.Context, func(*call.Result)) {
	inner, span := t.start(ctx, "attempt", &a)
	return inner, func(r *call.Result) {
		var f fault
		if !r.Succeeded() {
			f = faultOf(r.Err, ctx.Err())
		}
		f.end(span)
	}
}

func (t *guardTracer) start(ctx context.Context, what string, a *call.Info, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	attrs := appendAttempt([]attribute.KeyValue{t.name}, a, resendKey)
	return t.tracer.Start(ctx, t.name.Value.AsString()+" "+what, append(opts, trace.WithAttributes(attrs...))...)
}
