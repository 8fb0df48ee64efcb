package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/riverqueue/river/rivertype"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Stats count the messages of one kind, in all processes.
type Stats struct {
	Waiting  int           // neither done nor set aside
	Oldest   time.Duration // the age of the oldest that is waiting
	SetAside int
}

// Stats reads the queue's figures from the store.
func (q *Queue[T]) Stats(ctx context.Context) (s Stats, err error) {
	var first int64
	// Waiting is counted first, so that a message which is being set aside is not missed.
	if s.Waiting, first, err = q.box.store.count(ctx, q.name, whereWaiting); err == nil {
		s.SetAside, _, err = q.box.store.count(ctx, q.name, whereAside)
	}
	if err == nil && s.Waiting > 0 {
		var job *rivertype.JobRow
		if job, err = q.box.store.JobGet(ctx, first); err == nil {
			s.Oldest = max(time.Since(job.CreatedAt), 0)
		} else if errors.Is(err, rivertype.ErrNotFound) {
			err = nil // it has just gone
		}
	}
	return s, q.box.explain("counting messages", err)
}

func (b *Box) registerGauges() error {
	meter := b.cfg.MeterProvider.Meter("github.com/holdfast/holdfast/outbox")
	waiting, err1 := meter.Int64ObservableGauge("holdfast.outbox.waiting", metric.WithUnit("{message}"),
		metric.WithDescription("Messages that are neither done nor set aside."))
	oldest, err2 := meter.Float64ObservableGauge("holdfast.outbox.oldest", metric.WithUnit("s"),
		metric.WithDescription("The age of the oldest message that is waiting."))
	aside, err3 := meter.Int64ObservableGauge("holdfast.outbox.set_aside", metric.WithUnit("{message}"),
		metric.WithDescription("Messages that need a person."))
	err := errors.Join(err1, err2, err3)
	if err != nil {
		return explain("making metrics", err)
	}
	b.gauges, err = meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		for name, q := range b.queues.Range {
			s, err := q.(anyQueue).Stats(ctx)
			if err != nil {
				// To return it would keep the program's other metrics from being exported.
				b.cfg.Logger.WarnContext(ctx, "outbox metrics are missing", "kind", name, "error", err)
				continue
			}
			kind := metric.WithAttributes(attribute.String("holdfast.outbox.kind", name.(string)))
			o.ObserveInt64(waiting, int64(s.Waiting), kind)
			o.ObserveFloat64(oldest, s.Oldest.Seconds(), kind)
			o.ObserveInt64(aside, int64(s.SetAside), kind)
		}
		return nil
	}, waiting, oldest, aside)
	return explain("making metrics", err)
}
