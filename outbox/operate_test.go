package outbox

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/riverqueue/river/rivertype"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/internal/testkit"
)

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWaitingAndCancel(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		ctx, cfg, sending, answer := t.Context(), quick(), make(chan bool), make(chan bool)
		cfg.Backoff = time.Hour
		v := startVendor(t, fault{status: 429}, fault{status: 502, acts: true}, fault{then: func() { sending <- true; <-answer }})
		kind := pay.kind(newSDKs(v.addr, once), false)
		kind.Workers = 1
		q := register(t, open(cfg), kind)
		throttled, lost, running := enqueue(t, q, "throttled", Key("k")), enqueue(t, q, "lost"), enqueue(t, q, "running")
		must(t, q.box.Start(ctx))
		<-sending
		first, second := enqueue(t, q, "first", InOrder("k")), enqueue(t, q, "second", InOrder("k"))
		enqueue(t, q, "third", InOrder("k"))
		await(t, "the turn of the first", func() bool { return count(t, q.box, "state = 'pending'") == 2 })

		waiting := all(t, q.Waiting(ctx))
		for i, why := range []string{"status 429", "took effect: perhaps", "being sent", "waits for a worker", "behind message", "behind message"} {
			if m := waiting[i]; !strings.Contains(m.Detail, why) || m.Reason != "" || (time.Until(m.Next) > 20*time.Minute) != (i < 2) || (m.Behind == first) != (i > 3) {
				t.Errorf("got %+v, want %q", m, why)
			}
		}
		wantError(t, q.Cancel(ctx, running), ErrTooLate)
		wantError(t, q.MarkDelivered(ctx, running), ErrTooLate)
		wantError(t, q.Cancel(ctx, lost), ErrTooLate)
		kind.Name = "other"
		wantError(t, register(t, q.box, kind).Cancel(ctx, throttled), ErrNotWaiting)
		must(t, errors.Join(q.Cancel(ctx, throttled), q.Cancel(ctx, second), q.Cancel(ctx, first)))
		close(answer)
		if aside := settle(t, q); len(aside) != 1 || aside[0].ID != lost || aside[0].Reason != InDoubt || aside[0].Detail != "it was cancelled" {
			t.Errorf("set aside %+v", aside)
		}
		for _, id := range []int64{throttled, lost, running, 999} {
			wantError(t, q.Cancel(ctx, id), ErrNotWaiting)
		}
		enqueue(t, q, "corrected", Key("k"))
		settle(t, q)
		must(t, q.Resend(ctx, lost))
		wantFate(t, q, "")
		testkit.Equal(t, "sent", v.order(), "lost running third corrected")
	})
}

func TestCancelKnowsOfACrash(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		kind, _ := collect[int]()
		q := register(t, open(quick()), kind)
		id := enqueue(t, q, 1)
		must(t, q.box.db.exec(t.Context(), "UPDATE {jobs} SET attempt = 1, state = 'retryable'")) // as River rescues it
		wantError(t, q.Cancel(t.Context(), id), ErrTooLate)
		wantFate(t, q, InDoubt)
	})
}

func TestAMessageCancelledTooLateIsResentLikeAnyOther(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		ctx, cfg := t.Context(), quick()
		cfg.Backoff = time.Hour
		v := startVendor(t, lostAnswer)
		kind := text.kind(newSDKs(v.addr, once), false)
		kind.AtLeastOnce = true
		q := register(t, open(cfg), kind)
		first := enqueue(t, q, "first", InOrder("k"), Expires(time.Now().Add(time.Hour)))
		enqueue(t, q, "second", InOrder("k"))
		must(t, q.box.Start(ctx))
		await(t, "its wait", func() bool { return count(t, q.box, "state = 'scheduled'") == 1 })
		wantError(t, q.Cancel(ctx, first), ErrTooLate)
		job, err := q.box.store.JobGet(ctx, first)
		must(t, err)
		expired := regexp.MustCompile(`"expires": ?"\d+`).ReplaceAllString(string(job.EncodedArgs), `"expires":"2001`)
		must(t, q.box.db.exec(ctx, "UPDATE {jobs} SET args = $2 WHERE id = $1", first, expired))
		must(t, q.Resend(ctx, first))
		wantFate(t, q, "")
		testkit.Equal(t, "sent", v.order(), "first first second")
	})
}

func TestMarkDeliveredKeepsTheKey(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		kind, got := collect[int]()
		q := register(t, open(quick()), kind)
		for key, option := range map[string]Option{"aside": Aside(InDoubt, ""), "waiting": nil, "in line": InOrder("k")} {
			id := enqueue(t, q, 1, Key(key), option)
			must(t, q.MarkDelivered(t.Context(), id))
			wantError(t, q.MarkDelivered(t.Context(), id), ErrNotAside)
			testkit.Equal(t, "the ID of a duplicate", enqueue(t, q, 1, Key(key)), id)
		}
		wantFate(t, q, "")
		testkit.Equal(t, "sent", len(got), 0)
	})
}

func TestResendAll(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		kind, got := collect[int]()
		q := register(t, open(quick()), kind)
		for n := range 30 {
			enqueue(t, q, n, Aside([]Reason{Refused, InDoubt, Expired}[n%3], ""))
		}
		resent, err := q.ResendAll(t.Context(), func(m Message[int]) bool {
			if m.Args == 0 {
				must(t, q.Drop(t.Context(), m.ID)) // as someone else may
			}
			return m.Reason != InDoubt && m.Args < 15
		})
		must(t, err)
		if aside := settle(t, q); resent != 9 || len(got) != 9 || len(aside) != 20 {
			t.Errorf("resent %d, sent %d, and left %d", resent, len(got), len(aside))
		}
	})
}

func TestRiverCancelsARun(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		sending, runs := make(chan bool), 0
		q := register(t, open(quick()), Kind[int]{Send: func(ctx context.Context, _ int) error {
			runs++
			if runs > 1 {
				return nil
			}
			sending <- true
			<-ctx.Done()
			return NotYet(ctx.Err())
		}})
		id := enqueue(t, q, 1)
		must(t, q.box.Start(t.Context()))
		<-sending
		_, err := q.box.store.(interface {
			JobCancel(context.Context, int64) (*rivertype.JobRow, error)
		}).JobCancel(t.Context(), id)
		must(t, err)
		wantFate(t, q, Failed)
		must(t, q.Resend(t.Context(), id))
		wantFate(t, q, "")
	})
}

func TestAMessageThatRiverEndedIsResentLikeAnyOther(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		kind, got := collect[int]()
		q := register(t, open(quick()), kind)
		for _, crashes := range []int{0, 1} {
			id := enqueue(t, q, 1, Expires(time.Now()))
			must(t, q.box.db.exec(t.Context(), "UPDATE {jobs} SET state = 'cancelled', finalized_at = {now}, attempt = $2 WHERE id = $1", id, crashes))
		}
		_, err := q.ResendAll(t.Context(), func(Message[int]) bool { return true })
		must(t, err)
		wantFate(t, q, "")
		testkit.Equal(t, "sent", len(got), 2)
	})
}

func TestARenamedKindIsCountedAndLogged(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		kind, _ := collect[int]()
		kind.Name = "old"
		old := register(t, open(quick()), kind)
		enqueue(t, old, 1)
		enqueue(t, old, 2, InOrder("k"))
		enqueue(t, old, 3, Aside(Refused, ""))

		var log testkit.Log
		reader, cfg := sdkmetric.NewManualReader(), quick()
		cfg.Logger, cfg.MeterProvider = log.Logger(), sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		kind.Name = "new"
		b := register(t, open(cfg), kind).box
		must(t, b.Start(t.Context()))
		testkit.Await(t, "a warning", func() bool { return log.Count(`has not registered" kind=old waiting=2 set_aside=1`) == 1 })
		kinds, err := b.Kinds(t.Context())
		if s, listed := kinds["new"]; err != nil || !listed || s != (Stats{}) || len(kinds) != 2 || kinds["old"].Waiting != 2 || kinds["old"].SetAside != 1 {
			t.Errorf("got %+v, %v", kinds, err)
		}
		var data metricdata.ResourceMetrics
		must(t, reader.Collect(t.Context(), &data))
		waiting := map[string]int64{}
		for _, point := range data.ScopeMetrics[0].Metrics[0].Data.(metricdata.Gauge[int64]).DataPoints {
			name, _ := point.Attributes.Value("holdfast.outbox.kind")
			waiting[name.AsString()] = point.Value
		}
		if len(waiting) != 2 || waiting["old"] != 2 {
			t.Errorf("the gauge has %v", waiting)
		}
	})
}
