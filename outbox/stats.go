package outbox

import (
	"context"
	"errors"
	"strings"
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
func (q *Queue[T]) Stats(ctx context.Context) (Stats, error) { return q.box.stats(ctx, q.kind.Name) }

const (
	whereStored = "state IN ('available', 'cancelled', 'discarded', 'pending', 'retryable', 'running', 'scheduled')"

	// A user's own queue may have a name like ours. The LIMIT has that looked at once for a queue, not for each job.
	selectQueues = `
SELECT string_agg(name, ',')
FROM (SELECT DISTINCT queue AS name FROM {jobs} WHERE queue LIKE '` + queuePrefix + `%' AND ` + whereStored + ` LIMIT 10000) AS queues
WHERE (SELECT kind FROM {jobs} WHERE queue = name AND ` + whereStored + ` LIMIT 1) = '` + jobKind + "'"

	selectStats = `
SELECT count(*) FILTER (WHERE ` + whereWaiting + `), coalesce(min(id) FILTER (WHERE ` + whereWaiting + `), 0), count(*) FILTER (WHERE ` + whereAside + `)
FROM {jobs} WHERE queue = $1 AND ` + whereStored
)

func (b *Box) stats(ctx context.Context, kind string) (s Stats, err error) {
	var first int64
	err = b.db.row(ctx, selectStats, queuePrefix+kind).Scan(&s.Waiting, &first, &s.SetAside)
	if err != nil || s.Waiting == 0 {
		return s, b.explain("counting messages", err)
	}
	job, err := b.store.JobGet(ctx, first)
	switch {
	case err == nil:
		s.Oldest = max(time.Since(job.CreatedAt), 0)
	case errors.Is(err, rivertype.ErrNotFound):
		err = nil // it has just gone
	}
	return s, b.explain("counting messages", err)
}

// Kinds returns the figures of each kind, by its name: those that are registered with b, and
// any other that has messages which are waiting or set aside.
func (b *Box) Kinds(ctx context.Context) (map[string]Stats, error) {
	queues, err := b.db.list(ctx, selectQueues)
	if err != nil {
		return nil, b.explain("listing kinds", err)
	}
	kinds := map[string]Stats{}
	for _, queue := range queues {
		kinds[strings.TrimPrefix(queue, queuePrefix)] = Stats{}
	}
	for name := range b.queues.Range {
		kinds[name.(string)] = Stats{}
	}
	for name := range kinds {
		kinds[name], err = b.stats(ctx, name)
		if err != nil {
			return nil, err
		}
	}
	return kinds, nil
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
		kinds, err := b.Kinds(ctx)
		if err != nil {
			// To return it would keep the program's other metrics from being exported.
			b.cfg.Logger.WarnContext(ctx, "outbox metrics are missing", "error", err)
		}
		for name, s := range kinds {
			kind := metric.WithAttributes(attribute.String("holdfast.outbox.kind", name))
			o.ObserveInt64(waiting, int64(s.Waiting), kind)
			o.ObserveFloat64(oldest, s.Oldest.Seconds(), kind)
			o.ObserveInt64(aside, int64(s.SetAside), kind)
		}
		return nil
	}, waiting, oldest, aside)
	return explain("making metrics", err)
}
