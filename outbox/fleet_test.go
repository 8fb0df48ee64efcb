package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/postgres"
	"github.com/holdfast/holdfast/transport"
)

var stops = flag.Int("stops", 6, "how often the shorter tests freeze or kill a process")

// childSetup names the variable that makes the test binary a process to be killed or frozen.
const childSetup = "OUTBOX_TEST_SETUP"

type setup struct {
	Store, Schema, Vendor string // the store is Postgres if it has a schema
	Timeout, AskAfter     time.Duration
}

// A service sends texts, payments, and texts that are in order.
type service struct {
	box                      *Box
	texts, payments, ordered *Queue[string]
}

func (u setup) open() (s service, err error) {
	ctx, cfg := context.Background(), Config{Timeout: u.Timeout, Backoff: 20 * time.Millisecond, Schema: u.Schema, Logger: testkit.Quiet}
	if u.Schema == "" {
		s.box, err = Open(ctx, u.Store, cfg)
	} else if pool, poolErr := pgxpool.New(ctx, u.Store); poolErr != nil {
		err = poolErr
	} else {
		s.box, err = OpenPostgres(ctx, pool, cfg)
	}
	if err != nil {
		return s, err
	}
	sdk := newSDKs(u.Vendor, func(cfg *transport.Config) {
		cfg.Timeout.Total, cfg.Retry.Hold = 3*time.Second, 3*time.Second
		cfg.Breaker.Reset = min(cfg.Breaker.Reset, time.Second)
	})
	var errs [3]error
	s.texts, errs[0] = Register(s.box, Kind[string]{Name: "sms", Send: sdk.text, Ask: sdk.wasTexted, AskAfter: u.AskAfter})
	s.ordered, errs[1] = Register(s.box, Kind[string]{Name: "ordered", Send: sdk.text, Ask: sdk.wasTexted, AskAfter: u.AskAfter})
	s.payments, errs[2] = Register(s.box, Kind[string]{Name: "payment", Send: sdk.pay}) // keys are enough
	return s, errors.Join(errs[:]...)
}

func runChild() {
	var u setup
	if err := json.Unmarshal([]byte(os.Getenv(childSetup)), &u); err != nil {
		log.Fatal(err)
	}
	s, err := u.open()
	if err == nil {
		err = s.box.Start(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // ends if the test dies
	os.Exit(0)
}

func onBothStores(t *testing.T, test func(t *testing.T, store, schema string)) {
	t.Parallel()
	var wg sync.WaitGroup // t.Parallel would allow only as many as there are cores
	wg.Go(func() {
		t.Run("SQLite", func(t *testing.T) { test(t, filepath.Join(t.TempDir(), "outbox.db"), "") })
	})
	t.Run("Postgres", func(t *testing.T) { test(t, postgres.URL(t), newSchema()) })
	wg.Wait()
}

// A fleet is processes that send, and a service in the test that only enqueues.
type fleet struct {
	service
	t        *testing.T
	setup    setup
	children []*exec.Cmd
	output   testkit.Log
	enqueued int // of each kind
}

func startFleet(t *testing.T, u setup, processes int) *fleet {
	s, err := u.open()
	closeLater(t, s.box, err)
	f := &fleet{service: s, t: t, setup: u, children: make([]*exec.Cmd, processes)}
	for i := range processes {
		f.start(i)
		t.Cleanup(func() { f.kill(i) })
	}
	return f
}

func (f *fleet) start(i int) {
	text, err := json.Marshal(f.setup)
	must(f.t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), childSetup+"="+string(text)), &f.output
	_, err = cmd.StdinPipe()
	must(f.t, errors.Join(err, cmd.Start()))
	f.children[i] = cmd
}

func (f *fleet) kill(i int) { _, _ = f.children[i].Process.Kill(), f.children[i].Wait() }

const fleetLines = 40

// enqueue adds so many messages of each kind.
func (f *fleet) enqueue(each int, opts ...Option) {
	for range each {
		n := f.enqueued
		f.enqueued++
		enqueue(f.t, f.texts, fmt.Sprint("text", n), opts...)
		enqueue(f.t, f.payments, fmt.Sprint("payment", n), opts...)
		enqueue(f.t, f.ordered, fmt.Sprint("ordered", n), append(opts, InOrder(fmt.Sprint(n%fleetLines)))...)
	}
}

// wantEachOnce waits for the last message. Each must have taken effect once, and in its order.
func (f *fleet) wantEachOnce(v *vendor) {
	t, deadline := f.t, time.Now().Add(3*time.Minute)
	for _, q := range []*Queue[string]{f.texts, f.payments, f.ordered} {
		for stats(t, q).Waiting > 0 && stats(t, q).SetAside == 0 && time.Now().Before(deadline) {
			time.Sleep(200 * time.Millisecond)
		}
		for _, m := range all(t, q.SetAside(t.Context())) {
			t.Errorf("set aside %+v", m)
		}
		testkit.Equal(t, "left over", stats(t, q), Stats{})
	}
	caught := count(t, f.box, "attempt > 1")
	t.Logf("%d of %d messages were taken over", caught, 3*f.enqueued)
	if caught == 0 {
		t.Error("that proved nothing")
	}
	testkit.Equal(t, "what the processes printed", f.output.String(), "")

	effects, sent := map[string]int{}, map[int]int{}
	for name := range strings.FieldsSeq(v.order()) {
		effects[name]++
		var n int
		if _, err := fmt.Sscanf(name, "ordered%d", &n); err == nil {
			testkit.Equal(t, "the place in line of "+name, sent[n%fleetLines], n/fleetLines)
			sent[n%fleetLines]++
		}
	}
	for n := range f.enqueued {
		for _, kind := range []string{"text", "payment", "ordered"} {
			name := fmt.Sprint(kind, n)
			testkit.Equal(t, "effects of "+name, effects[name], 1)
		}
	}
}
