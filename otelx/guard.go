package otelx

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
)

// A guardTracer is the telemetry of one guard. It must hold no pointer to the
// guard, whose collection ends its metrics.
type guardTracer struct {
	*telemetry
	attemptName, refusalName, waitName, stopName string
	spanOptions                                  []trace.SpanStartOption
	named                                        metric.MeasurementOption // nil until attached
}

func (t *guardTracer) attach(g *circuit.Guard) error {
	if g.Observer() != call.Observer(t) {
		return nil // a later Instrument has taken its place
	}
	ctx, name := context.Background(), clean(g.Name())
	t.attemptName, t.refusalName = name+" attempt", name+" refused"
	t.waitName, t.stopName = name+" wait", name+" stopped"
	t.spanOptions = []trace.SpanStartOption{trace.WithAttributes(nameKey.String(name))}
	t.named = metric.WithAttributes(nameKey.String(name))
	if g.Settings().Retry.ReportGiveUp {
		t.meters.giveUps.Add(ctx, 0, t.named) // a series that starts at 1 shows no increase
	}
	t.meters.roster.add(name, g)
	return nil
}

// hear records a give-up at once, and not at collection: by then the job may have
// dropped its guard.
func (t *guardTracer) hear(_ string, e circuit.Event) {
	if e.Kind == circuit.GaveUp && t.named != nil {
		ctx := context.Background()
		t.meters.giveUps.Add(ctx, 1, t.named)
		t.meters.lastGiveUp.Record(ctx, e.Time.Unix(), t.named)
	}
}

// Refused implements call.Observer.
func (t *guardTracer) Refused(ctx context.Context, a call.Info, err error) {
	_, span := t.start(ctx, t.refusalName, &a)
	var f fault
	if span.IsRecording() {
		f = faultOf(err, nil)
	}
	f.end(span)
}

// Waited implements call.Observer.
func (t *guardTracer) Waited(ctx context.Context, a call.Info, wait call.Step) {
	_, span := t.tracer.Start(ctx, t.waitName, append(slices.Clip(t.spanOptions), trace.WithTimestamp(wait.Began))...)
	if span.IsRecording() {
		span.SetAttributes(append(appendAttempt(nil, &a, resendKey), waitReasonKey.String(string(wait.Kind)))...)
	}
	span.End()
}

// Stopped implements call.Observer. The attempt's own span has ended by now, so the
// reason gets one of its own.
func (t *guardTracer) Stopped(ctx context.Context, a call.Info, why call.Stop) {
	_, span := t.start(ctx, t.stopName, &a)
	span.SetAttributes(stopKey.String(why.String()))
	span.End()
}

// Began implements call.Observer.
func (t *guardTracer) Began(ctx context.Context, a call.Info) (context.Context, func(*call.Result)) {
	inner, span := t.start(ctx, t.attemptName, &a)
	return inner, func(r *call.Result) {
		var f fault
		if !r.Succeeded() && span.IsRecording() {
			f = faultOf(r.Err, ctx.Err())
		}
		f.end(span)
	}
}

func (t *guardTracer) start(ctx context.Context, name string, a *call.Info) (context.Context, trace.Span) {
	ctx, span := t.tracer.Start(ctx, name, t.spanOptions...)
	if span.IsRecording() {
		span.SetAttributes(appendAttempt(nil, a, resendKey)...)
	}
	return ctx, span
}
