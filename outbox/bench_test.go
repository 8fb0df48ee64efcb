package outbox

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

var backlog = flag.Int("backlog", 100_000, "messages in each round of BenchmarkDrain")

type bareArgs struct{ To, Text string }

func (bareArgs) Kind() string { return "bare" }

// BenchmarkDrain drains a backlog with bare River and with the outbox in turn, so that other
// load on the machine falls on both. Each message makes one write through the Stripe preset
// to a stub, and is in order in one of so many lines, if any. Run it with -benchtime 3x.
func BenchmarkDrain(b *testing.B) {
	for _, lines := range []int{0, 2000, 1} {
		b.Run(fmt.Sprint("lines=", lines), func(b *testing.B) { drainBoth(b, lines) })
	}
}

func drainBoth(b *testing.B, lines int) {
	b.Run("SQLite", func(b *testing.B) {
		compare(b, func(bare bool) (float64, []float64) {
			db, err := openSQLite(filepath.Join(b.TempDir(), "outbox.db"))
			must(b, err)
			defer db.Close()
			return drain(b, riversqlite.New(db), "", bare, lines)
		})
	})
	b.Run("Postgres", func(b *testing.B) {
		pool := postgresPool(b)
		compare(b, func(bare bool) (float64, []float64) {
			schema := newSchema()
			_, err := pool.Exec(b.Context(), "CREATE SCHEMA "+schema)
			must(b, err)
			defer pool.Exec(b.Context(), "DROP SCHEMA "+schema+" CASCADE") //nolint:errcheck // the server is thrown away
			return drain(b, riverpgxv5.New(pool), schema, bare, lines)
		})
	})
}

func compare(b *testing.B, round func(bare bool) (rate float64, heap []float64)) {
	var ratios []float64
	for b.Loop() {
		rates, bareFirst := map[bool]float64{}, len(ratios)%2 == 0
		for _, bare := range []bool{bareFirst, !bareFirst} {
			rate, heap := round(bare)
			b.Logf("bare %-5t %6.0f a second; MiB of live heap at each fifth %.1f", bare, rate, heap)
			rates[bare] = rate
		}
		ratios = append(ratios, rates[false]/rates[true])
	}
	slices.Sort(ratios)
	b.ReportMetric(100*ratios[len(ratios)/2], "%-of-bare")
}

func drain[Tx any](b *testing.B, driver riverdriver.Driver[Tx], schema string, bare bool, lines int) (rate float64, heap []float64) {
	const workers = 100
	ctx, sent, total := b.Context(), new(atomic.Int64), *backlog
	if lines == 1 && !bare {
		total /= 100
	}
	t, err := transport.New(presets.Stripe(), transport.WithBase(holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) {
		sent.Add(1)
		return testkit.Reply(200, "{}"), nil
	})))
	must(b, err)
	send := func(ctx context.Context, args bareArgs) error {
		resp, err := t.ClientFor(ctx).Post("https://api.stripe.com/v1/charges", "text/plain", strings.NewReader(args.Text))
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Schema: schema, Logger: testkit.Quiet})
	must(b, err)
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	must(b, err)
	cfg := &river.Config{
		Schema: schema, Logger: testkit.Quiet, Workers: river.NewWorkers(), RescueStuckJobsAfter: time.Hour, FetchCooldown: fetchCooldown,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}},
	}
	river.AddWorker(cfg.Workers, river.WorkFunc(func(ctx context.Context, job *river.Job[bareArgs]) error { return send(ctx, job.Args) }))
	client, err := river.NewClient(driver, cfg)
	must(b, err)
	args := bareArgs{"+447700900123", "A customer matches the sanctions list"}
	job := func() (river.InsertManyParams, error) { return river.InsertManyParams{Args: args}, nil }
	start := client.Start
	if !bare {
		box, err := newBox(client, cfg, Config{})
		must(b, err)
		must(b, box.db.indexLines(ctx))
		start = box.Start
		q := register(b, box, Kind[bareArgs]{Send: send, Workers: workers})
		n := 0
		job = func() (river.InsertManyParams, error) {
			if lines == 0 {
				return q.Job(args)
			}
			n++
			return q.Job(args, InOrder(fmt.Sprint(n%lines)))
		}
		defer func() { must(b, box.Shutdown(ctx)) }()
	}
	for left := total; left > 0; left -= 1000 {
		jobs := make([]river.InsertManyParams, min(left, 1000))
		for i := range jobs {
			jobs[i], err = job()
			must(b, err)
		}
		_, err = client.InsertManyFast(ctx, jobs)
		must(b, err)
	}

	began := time.Now()
	must(b, start(ctx))
	for fifth := 1; fifth <= 5; fifth++ {
		for sent.Load() < int64(total*fifth/5) {
			time.Sleep(10 * time.Millisecond)
		}
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		heap = append(heap, float64(m.HeapAlloc)/(1<<20))
	}
	must(b, client.Stop(ctx))
	testkit.Equal(b, "sent", sent.Load(), int64(total))
	return float64(total) / time.Since(began).Seconds(), heap
}
