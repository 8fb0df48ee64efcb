package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivermigrate"
	"go.opentelemetry.io/otel/metric"
)

// ErrClosed is the error of a [Box] that has been shut down.
var ErrClosed = errors.New("outbox: it has been shut down")

// A Box is a store of messages, and the workers that send them. It is safe for concurrent
// use, and several processes may open the same store.
type Box struct {
	cfg      Config
	store    store
	db       *database
	recorder *recorder
	attached bool         // the River client is the user's, to start and stop
	closeDB  func() error // nil if the database is the user's
	gauges   metric.Registration
	stopping atomic.Bool // Shutdown has begun
	closed   atomic.Bool
	queues   sync.Map // of anyQueue, by the kind's name

	watching  sync.Once
	stopWatch func() // returns once watch has
}

// Attach puts a Box in a River client of your own, made from riverConfig and not yet started.
// You migrate, start and stop that client. Attach every client that shares its tables.
func Attach[Tx any](client *river.Client[Tx], riverConfig *river.Config, cfg Config) (*Box, error) {
	b, err := newBox(client, riverConfig, cfg)
	if err != nil {
		return nil, err
	}
	b.attached = true
	b.startWatch(5 * time.Second) // time for its kinds to be registered
	return b, nil
}

func newBox[Tx any](client *river.Client[Tx], riverConfig *river.Config, cfg Config) (*Box, error) {
	cfg, err := cfg.withDefaults()
	switch {
	case err != nil:
		return nil, err
	case client == nil || riverConfig == nil || riverConfig.Workers == nil || len(riverConfig.Queues) == 0:
		return nil, errors.New("outbox: Attach needs a River client, and its config with Workers and Queues")
	case riverConfig.RescueStuckJobsAfter == 0:
		return nil, errors.New("outbox: set the River client's RescueStuckJobsAfter, or messages wait for an hour after a crash")
	}
	b := &Box{cfg: cfg, store: riverStore[Tx]{client}, db: newDatabase(client.Driver(), client.Schema())}
	if err := river.AddWorkerSafely(riverConfig.Workers, &worker{box: b}); err != nil {
		return nil, fmt.Errorf("outbox: a River client can hold only one Box: %w", err)
	}
	if err := b.registerGauges(); err != nil {
		return nil, err
	}
	b.recorder = startRecorder(b.db, cfg.Logger)
	return b, nil
}

// open makes a Box with a River client of its own.
func open[Tx any](ctx context.Context, driver riverdriver.Driver[Tx], schema string, cfg Config, prepare func() error) (*Box, error) {
	log := slog.New(warnings{cfg.Logger.Handler()})
	riverConfig := &river.Config{
		Logger: log, Schema: schema, Workers: river.NewWorkers(),
		// River wants one queue from the start. Register adds those that are used.
		Queues:     map[string]river.QueueConfig{"outbox": {MaxWorkers: 1, FetchPollInterval: time.Hour}},
		JobTimeout: cfg.recoverAfter(), RescueStuckJobsAfter: cfg.recoverAfter(), FetchCooldown: fetchCooldown,
		CompletedJobRetentionPeriod: cfg.Remember, CancelledJobRetentionPeriod: -1, DiscardedJobRetentionPeriod: -1,
	}
	client, err := river.NewClient(driver, riverConfig)
	if err != nil {
		return nil, err
	}
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: log, Schema: schema})
	if err != nil {
		return nil, err
	}
	// Processes that start together race to make the tables. Each step is a transaction, so the losers only have to try again.
	for tries := 1; ; tries++ {
		err = prepare()
		if err == nil {
			_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
		}
		if err == nil {
			break
		}
		if tries == 20 || ctx.Err() != nil || !mayBeRace(err) {
			return nil, err
		}
		time.Sleep(jitter(200 * time.Millisecond))
	}
	b, err := newBox(client, riverConfig, cfg)
	if err != nil {
		return nil, err
	}
	// A user who may not make them needs them only for InOrder. The sweep then tries again, and logs it.
	_ = b.db.indexLines(ctx)
	return b, nil
}

// Start begins sending, in the background, until [Box.Shutdown]. The end of ctx does not
// stop that. A process that only enqueues need not call it.
func (b *Box) Start(ctx context.Context) error {
	switch {
	case b.attached:
		return errors.New("outbox: an attached Box is started by starting its River client")
	case b.stopping.Load():
		return ErrClosed
	}
	if err := b.store.Start(context.WithoutCancel(ctx)); err != nil {
		return b.explain("starting", err)
	}
	b.startWatch(0)
	return nil
}

// Shutdown takes no more messages from the store, waits for those that are being sent, and
// closes the Box. If ctx ends first, it cancels them, stores what is known of each, and
// returns the error of ctx. For an attached Box, stop the River client first.
func (b *Box) Shutdown(ctx context.Context) (err error) {
	if !b.attached {
		again := b.stopping.Swap(true)
		if again { // River's Stop ignores its context while another is under way
			defer context.AfterFunc(ctx, func() { _ = b.store.StopAndCancel(ctx) })()
		}
		// Not before this is the Box closed: a function that is running may enqueue.
		if err = b.store.Stop(ctx); err != nil {
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
			defer cancel()
			err = errors.Join(err, b.store.StopAndCancel(last))
		}
	}
	closed := b.closed.Swap(true)
	if closed {
		return err
	}
	b.watching.Do(func() { b.stopWatch = func() {} })
	b.stopWatch()
	err = errors.Join(err, b.recorder.close(ctx), b.gauges.Unregister())
	if b.closeDB != nil {
		err = errors.Join(err, b.closeDB())
	}
	return err
}

// explain adds what was being done to an error of the store. err may be nil.
func (b *Box) explain(doing string, err error) error {
	if err != nil && b.closed.Load() {
		return ErrClosed
	}
	return explain(doing, err)
}
