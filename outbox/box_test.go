package outbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/transport"
)

// collect returns a kind that only passes its arguments on.
func collect[T any]() (Kind[T], chan T) {
	got := make(chan T, 1000)
	return Kind[T]{Send: func(_ context.Context, args T) error {
		got <- args
		return nil
	}}, got
}

func TestSetAsideResendAndDrop(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		v, cfg, events := startVendor(t, fault{status: 402}, fault{status: 402}), quick(), make(chan Event, 9)
		cfg.Listener = func(e Event) { events <- e }
		kind := pay.kind(newSDKs(v.addr, once), false)
		kind.Workers = 1
		q := register(t, open(cfg), kind)
		a, b := enqueue(t, q, "a"), enqueue(t, q, "b", Key("b"))
		aside := settle(t, q)
		if len(aside) != 2 || aside[0].ID != a || aside[0].Args != "a" || aside[0].Reason != Refused || !strings.Contains(aside[0].Detail, "402") {
			t.Fatalf("set aside %+v", aside)
		}
		if e := <-events; e.ID != a || e.Kind != "test" || e.Reason != Refused || e.Detail != aside[0].Detail || e.Err == nil {
			t.Errorf("the event was %+v", e)
		}
		testkit.Equal(t, "the ID of a duplicate", enqueue(t, q, "b", Key("b")), b)

		kind.Name = "other"
		other := register(t, q.box, kind)
		wrong := []error{other.Resend(t.Context(), a), other.Drop(t.Context(), a)}
		must(t, errors.Join(q.Resend(t.Context(), a), q.Drop(t.Context(), b)))
		wantFate(t, q, "")
		for _, err := range append(wrong, q.Resend(t.Context(), a), q.Drop(t.Context(), a), q.Resend(t.Context(), b)) {
			if !errors.Is(err, ErrNotAside) {
				t.Errorf("got %v, want ErrNotAside", err)
			}
		}
		must(t, q.box.db.exec(t.Context(), "UPDATE {jobs} SET state = 'available', finalized_at = NULL")) // as River's JobRetry does
		wantFate(t, q, "")
		v.want(t, 3, 1)
		if v.requests[0] == v.requests[2] {
			t.Error("a refused payment was resent under its old key")
		}
	})
}

func TestListingWhileDropping(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		kind, _ := collect[int]()
		q, listed := register(t, open(quick()), kind), 0
		for i := range 501 {
			enqueue(t, q, i, Aside(InDoubt, "imported\x00"))
		}
		for m, err := range q.SetAside(t.Context()) {
			must(t, errors.Join(err, q.Drop(t.Context(), m.ID)))
			if listed++; m.Args != listed-1 || m.Detail != "imported" {
				t.Fatalf("listed %+v", m)
			}
		}
		testkit.Equal(t, "listed", listed, 501)
	})
}

func TestKeysKeepDuplicatesOut(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		kind, got := collect[int]()
		q := register(t, open(quick()), kind)
		testkit.Spread(20, 4, func() { enqueue(t, q, 1, Key("k")) })
		enqueue(t, q, 1)
		enqueue(t, q, 1)
		settle(t, q)
		enqueue(t, q, 2, Key("k"))
		settle(t, q)
		kind.Name = "other"
		other := register(t, q.box, kind)
		enqueue(t, other, 1, Key("k"))
		settle(t, other)
		testkit.Equal(t, "messages sent", len(got), 4)
	})
}

func TestArgumentsOutlastARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		type args struct {
			Text string
			N    uint64
		}
		kind, got := collect[args]()
		first, want := open(quick()), args{"\x00'\"\\u0000 é🙂 $1 @id", 1<<64 - 1}
		q := register(t, first, kind)
		enqueue(t, q, want)
		enqueue(t, register(t, first, Kind[string]{Name: "changed", Send: func(context.Context, string) error { return nil }}), "old")
		must(t, first.Shutdown(t.Context()))
		if _, err := q.Enqueue(t.Context(), want); !errors.Is(err, ErrClosed) {
			t.Errorf("got %v, want ErrClosed", err)
		}

		second := open(quick())
		wantFate(t, register(t, second, kind), "")
		testkit.Equal(t, "arguments", <-got, want)
		kind.Name = "changed"
		if aside := settle(t, register(t, second, kind)); len(aside) != 1 || aside[0].Reason != Failed || aside[0].JSON != `"old"` {
			t.Errorf("set aside %+v", aside)
		}
	})
}

func TestNoSecretIsStoredOrLogged(t *testing.T) {
	t.Parallel()
	var log testkit.Log
	v, dir, cfg := startVendor(t, fault{status: 400}, fault{status: 500}), t.TempDir(), quick()
	cfg.Logger = log.Logger()
	path := filepath.Join(dir, "odd ?#%20 name.db")
	q := register(t, sqliteAt(t, path)(cfg), text.kind(newSDKs(v.addr, once), false))
	enqueue(t, q, "+447700900123")
	enqueue(t, q, "+447700900123")
	settle(t, q)
	must(t, q.box.Shutdown(t.Context()))
	stored, err := os.ReadFile(path)
	must(t, err)
	if all := string(stored) + log.String(); strings.Contains(all, secret) || strings.Contains(all, "AC123") || log.Count("447700900123") > 0 {
		t.Errorf("a secret is stored, or in the log: %s", log.String())
	}
	if !strings.Contains(string(stored), "status 400") || log.Count("set aside") != 2 {
		t.Errorf("the reasons are missing: %s", log.String())
	}
	if info, err := os.Stat(path); err != nil || (runtime.GOOS != "windows" && info.Mode().Perm() != 0o600) {
		t.Errorf("the file is %v, %v", info, err)
	}
}

func TestBadMessagesAndADeadVendorDelayNoOther(t *testing.T) {
	t.Parallel()
	v, b := startVendor(t), newSQLite(t)(quick())
	v.setWeather(func(r *http.Request) fault {
		if r.Form.Get("To") == "bad" {
			return fault{status: 400}
		} else if r.Form.Has("description") {
			return fault{status: 503}
		}
		return fault{}
	})
	s := newSDKs(v.addr, func(*transport.Config) {})
	payments, texts := register(t, b, Kind[string]{Name: "pay", Send: s.pay, Workers: 6}), register(t, b, Kind[string]{Send: s.text, Workers: 1})
	must(t, b.Start(t.Context()))
	for range 20 {
		enqueue(t, payments, "order")
	}
	testkit.Await(t, "failed payments", func() bool { return s.stripe.Stats().Failures > 3 })
	for range 20 {
		enqueue(t, texts, "bad")
	}
	enqueue(t, texts, "good")
	testkit.Equal(t, "refused", len(settle(t, texts)), 20)
	_, effects := v.count()
	testkit.Equal(t, "sent", effects, 1)
	testkit.Equal(t, "payments that wait", stats(t, payments).Waiting, 20)
	hurried, cancel := context.WithCancel(t.Context())
	cancel()
	_ = b.Shutdown(hurried) // or it would wait for the payments that are being retried
}

func TestShutdown(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		for _, patience := range []time.Duration{time.Minute, 0} {
			arrived, release := make(chan bool), make(chan bool)
			v := startVendor(t, fault{then: func() { arrived <- true; <-release }})
			kind := pay.kind(newSDKs(v.addr, once), false)
			kind.Workers = 1
			q := register(t, open(quick()), kind)
			enqueue(t, q, "a")
			enqueue(t, q, "b")
			started, cancel := context.WithCancel(t.Context())
			must(t, q.box.Start(started))
			<-arrived
			cancel()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			answer := sync.OnceFunc(func() { close(release) })
			if patience > 0 {
				time.AfterFunc(200*time.Millisecond, answer)
			}
			err := q.box.Shutdown(ctx)
			testkit.Equal(t, "it was cut short", errors.Is(err, context.DeadlineExceeded), patience == 0)
			cancel()
			answer()

			// Were the first left running, it would now wait for minutes.
			q = register(t, open(quick()), kind)
			wantFate(t, q, "")
			must(t, q.box.Shutdown(t.Context()))
			if patience > 0 {
				v.want(t, 2, 2)
			} else {
				v.want(t, 3, 2)
			}
		}
	})
}

// stopping returns a Box whose Shutdown waits for a Send, and that Shutdown's result.
func stopping(t *testing.T, answer <-chan bool) (*Box, <-chan error) {
	sending, stopped := make(chan bool), make(chan error, 1)
	q := register(t, newSQLite(t)(quick()), Kind[int]{Send: func(ctx context.Context, _ int) error {
		sending <- true
		select {
		case <-answer:
		case <-ctx.Done():
		case <-time.After(10 * time.Second):
			t.Error("Send was left to run")
		}
		return nil
	}})
	enqueue(t, q, 1)
	must(t, q.box.Start(t.Context()))
	<-sending
	go func() { stopped <- q.box.Shutdown(context.Background()) }()
	time.Sleep(200 * time.Millisecond)
	return q.box, stopped
}

func TestASecondShutdownHurriesTheFirst(t *testing.T) {
	t.Parallel()
	b, stopped := stopping(t, nil)
	hurried, cancel := context.WithCancel(t.Context())
	cancel()
	_ = b.Shutdown(hurried)
	must(t, <-stopped)
}

func TestStartDoesNotUndoAShutdown(t *testing.T) {
	t.Parallel()
	answer := make(chan bool)
	b, stopped := stopping(t, answer)
	wantError(t, b.Start(t.Context()), ErrClosed)
	close(answer)
	must(t, <-stopped)
}

func TestEnqueueTx(t *testing.T) {
	t.Parallel()
	kind, got := collect[string]()
	pool, q := postgresPool(t), register(t, newPostgres(t)(quick()), kind)
	for _, end := range []string{"rollback", "commit"} {
		tx, err := pool.Begin(t.Context())
		must(t, err)
		_, err = q.EnqueueTx(t.Context(), tx, end)
		must(t, err)
		testkit.Equal(t, "waiting before the end", stats(t, q).Waiting, 0)
		if _, err := register(t, newSQLite(t)(quick()), kind).EnqueueTx(t.Context(), tx, end); !strings.Contains(fmt.Sprint(err), "Postgres") {
			t.Errorf("SQLite gave %v", err)
		}
		if end == "commit" {
			must(t, tx.Commit(t.Context()))
		} else {
			must(t, tx.Rollback(t.Context()))
		}
	}
	settle(t, q)
	if first := <-got; first != "commit" || len(got) > 0 {
		t.Errorf("sent %q and %d more", first, len(got))
	}
}

type usersJob struct{}

func (usersJob) Kind() string { return "users" }

func TestAttach(t *testing.T) {
	t.Parallel()
	pool, cfg, worked := postgresPool(t), quick(), make(chan bool, 1)
	cfg.Schema = newSchema()
	migrated, err := OpenPostgres(t.Context(), pool, cfg)
	closeLater(t, migrated, err)
	must(t, migrated.db.exec(t.Context(), "DROP INDEX {schema}holdfast_outbox_in_line, {schema}holdfast_outbox_out"))
	riverConfig := &river.Config{
		Schema: cfg.Schema, Logger: testkit.Quiet, Workers: river.NewWorkers(), Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 1}},
		RescueStuckJobsAfter: 2 * time.Minute,
	}
	river.AddWorker(riverConfig.Workers, river.WorkFunc(func(context.Context, *river.Job[usersJob]) error {
		worked <- true
		return nil
	}))
	client, err := river.NewClient(riverpgxv5.New(pool), riverConfig)
	must(t, err)
	slow := *riverConfig
	slow.RescueStuckJobsAfter = 0
	if _, err := Attach(client, &slow, cfg); !strings.Contains(fmt.Sprint(err), "RescueStuckJobsAfter") {
		t.Errorf("River's default hour gave %v", err)
	}
	b, err := Attach(client, riverConfig, cfg)
	v := startVendor(t, lostAnswer)
	q := register(t, closeLater(t, b, err), text.kind(newSDKs(v.addr, once), true))
	job, err := q.Job("a", InOrder("k"))
	must(t, err)
	cancelled := enqueue(t, q, "b")
	_, err = client.JobCancel(t.Context(), cancelled)
	must(t, err)
	testkit.Equal(t, "indexed before it is needed", b.db.indexed.Load(), false)
	_, err = client.InsertMany(t.Context(), []river.InsertManyParams{job, {Args: usersJob{}}})
	must(t, errors.Join(err, client.Start(t.Context())))
	if aside := settle(t, q); len(aside) != 1 || aside[0].ID != cancelled {
		t.Errorf("set aside %+v", aside)
	}
	<-worked
	v.want(t, 1, 1)

	completed, stop := client.Subscribe(river.EventKindJobCompleted)
	defer stop()
	last := enqueue(t, q, "c")
	for (<-completed).Job.ID != last { //nolint:revive // the user's own job may come first
	}
	must(t, client.Stop(t.Context()))
}

func TestMetrics(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		reader, cfg := sdkmetric.NewManualReader(), quick()
		cfg.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		kind, _ := collect[int]()
		q := register(t, open(cfg), kind)
		enqueue(t, q, 1, Aside(Refused, ""))
		enqueue(t, q, 2)
		time.Sleep(20 * time.Millisecond)
		enqueue(t, q, 3)
		var data metricdata.ResourceMetrics
		must(t, reader.Collect(t.Context(), &data))
		got := map[string]float64{}
		for _, m := range data.ScopeMetrics[0].Metrics {
			switch gauge := m.Data.(type) {
			case metricdata.Gauge[int64]:
				got[m.Name] = float64(gauge.DataPoints[0].Value)
			case metricdata.Gauge[float64]:
				got[m.Name] = gauge.DataPoints[0].Value
			}
		}
		if oldest := got["holdfast.outbox.oldest"]; got["holdfast.outbox.waiting"] != 2 || got["holdfast.outbox.set_aside"] != 1 || oldest < 0.015 || oldest > 600 {
			t.Errorf("got %v", got)
		}
	})
}

// SQLite reports its own limit on a file's size just as it does a full disk.
func TestFullDisk(t *testing.T) {
	t.Parallel()
	db, err := openSQLite(filepath.Join(t.TempDir(), "outbox.db"))
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	cfg, err := quick().withDefaults()
	must(t, err)
	b, err := open(t.Context(), riversqlite.New(db), "", cfg, db.Ping)
	kind, got := collect[string]()
	q, stored := register(t, closeLater(t, b, err), kind), -1
	for _, err = db.Exec("PRAGMA max_page_count = 100"); err == nil; stored++ {
		_, err = q.Enqueue(t.Context(), strings.Repeat("x", 20_000))
	}
	if !errors.Is(err, ErrFull) || stored < 1 {
		t.Fatalf("got %v after %d messages", err, stored)
	}
	_, err = db.Exec("PRAGMA max_page_count = 100000")
	must(t, err)
	settle(t, q)
	testkit.Equal(t, "sent", len(got), stored)
}

// Boxes that open one new store at once, and enqueue under contexts that end at any moment.
func TestSharedStoreUnderStrain(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		var sent, accepted sync.Map
		var next atomic.Int64
		kind := Kind[int64]{Send: func(_ context.Context, n int64) error {
			if _, twice := sent.LoadOrStore(n, true); twice {
				t.Errorf("%d was sent twice", n)
			}
			return nil
		}}
		queues := make(chan *Queue[int64], 3)
		testkit.Spread(3, 3, func() {
			q := register(t, open(quick()), kind)
			must(t, q.box.Start(t.Context()))
			queues <- q
			testkit.Spread(100, 4, func() {
				n, patience := next.Add(1), time.Minute
				if n%2 == 0 {
					patience = time.Duration(n) * 20 * time.Microsecond
				}
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if _, err := q.Enqueue(ctx, n); err == nil {
					accepted.Store(n, true)
				} else if patience == time.Minute {
					t.Error(err)
				}
			})
		})
		wantFate(t, <-queues, "")
		for n := range accepted.Range {
			if _, ok := sent.Load(n); !ok {
				t.Errorf("%d was lost", n)
			}
		}
	})
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "text"), []byte(strings.Repeat("no database\n", 99)), 0o600))
	b := newSQLite(t)(quick())
	kind, _ := collect[any]()
	q := register(t, b, kind)
	errOf := func(_ any, err error) error { return err }
	type hidden struct{ Inner []struct{ to string } }
	for want, err := range map[string]error{
		"path of a file":       errOf(Open(ctx, "", Config{})),
		"missing":              errOf(Open(ctx, filepath.Join(dir, "missing", "x.db"), Config{})),
		"not a database":       errOf(Open(ctx, filepath.Join(dir, "text"), Config{})),
		"Config.Timeout":       errOf(Open(ctx, filepath.Join(dir, "x.db"), Config{Timeout: 30})),
		"needs a pool":         errOf(OpenPostgres(ctx, nil, Config{})),
		"Kind.Send":            errOf(Register(b, Kind[any]{Name: "a"})),
		"Kind.Name":            errOf(Register(b, Kind[any]{Name: "a'b", Send: kind.Send})),
		"Kind.Workers":         errOf(Register(b, Kind[any]{Name: "a", Send: kind.Send, Workers: -1})),
		"already registered":   errOf(Register(b, Kind[any]{Name: "test", Send: kind.Send})),
		"field to":             errOf(Register(b, Kind[hidden]{Name: "a"})),
		"unsupported type":     errOf(q.Enqueue(ctx, func() {})),
		"InOrder key is empty": errOf(q.Enqueue(ctx, 1, InOrder(""))),
		"never asks":           errOf(Register(b, Kind[string]{Name: "a", AtLeastOnce: true, Ask: findsNothing, Send: text.kind(nil, false).Send})),
		"needs a function":     errOf(q.ResendAll(ctx, nil)),
		"Key is empty":         errOf(q.Enqueue(ctx, 1, Key(""))),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
