package outbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/transport"
)

// The environment that makes the test binary a process to be killed.
const childStore, childSchema, childVendor = "OUTBOX_TEST_STORE", "OUTBOX_TEST_SCHEMA", "OUTBOX_TEST_VENDOR"

// A service sends texts and payments. Its store is Postgres if it has a schema.
type service struct {
	box             *Box
	texts, payments *Queue[string]
}

func openService(store, schema, vendor string) (s service, err error) {
	ctx, cfg := context.Background(), Config{Timeout: 4 * time.Second, Backoff: 20 * time.Millisecond, Schema: schema, Logger: testkit.Quiet}
	if schema == "" {
		s.box, err = Open(ctx, store, cfg)
	} else if pool, poolErr := pgxpool.New(ctx, store); poolErr != nil {
		err = poolErr
	} else {
		s.box, err = OpenPostgres(ctx, pool, cfg)
	}
	if err != nil {
		return s, err
	}
	sdk := newSDKs(vendor, func(cfg *transport.Config) {
		if cfg.Timeout.Total, cfg.Retry.Hold = 3*time.Second, 3*time.Second; cfg.Breaker.Reset > 0 {
			cfg.Breaker.Reset = time.Second
		}
	})
	if s.texts, err = Register(s.box, Kind[string]{Name: "sms", Send: sdk.text, Ask: sdk.wasTexted, AskAfter: time.Second}); err != nil {
		return s, err
	}
	s.payments, err = Register(s.box, Kind[string]{Name: "payment", Send: sdk.pay}) // keys are enough
	return s, err
}

func runChild() {
	s, err := openService(os.Getenv(childStore), os.Getenv(childSchema), os.Getenv(childVendor))
	if err == nil {
		err = s.box.Start(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // ends if the test dies
	os.Exit(0)
}

// It spends most of its time waiting for River to elect a leader and rescue jobs.
func TestKills(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes about 40 s")
	}
	t.Parallel()
	var wg sync.WaitGroup // t.Parallel would allow only as many as there are cores
	wg.Go(func() {
		t.Run("SQLite", func(t *testing.T) { testKills(t, filepath.Join(t.TempDir(), "outbox.db"), "", 1) })
	})
	t.Run("Postgres", func(t *testing.T) { testKills(t, postgresURL(t), newSchema(), 3) })
	wg.Wait()
}

func testKills(t *testing.T, store, schema string, processes int) {
	each, kills := 500, 50
	if raceDetector {
		each, kills = 100, 10
	}
	v, random, began := startVendor(t), rand.New(rand.NewPCG(1, 2)), time.Now()
	storm := rand.New(rand.NewPCG(3, 4))
	arrived := make(chan bool, 1)
	v.setWeather(func(r *http.Request) (f fault) {
		if r.Method == http.MethodPost {
			select {
			case arrived <- true:
			default:
			}
		}
		switch dice := storm.IntN(100); {
		case time.Since(began)%(4*time.Second) > 3*time.Second: // an outage
			f = fault{status: 503, reset: dice < 30}
		case dice < 3:
			f = lostAnswer
		case dice < 5:
			f = fault{status: 502, acts: true}
		case dice < 6:
			f = fault{status: 429}
		}
		delay := time.Duration(storm.IntN(40)) * time.Millisecond
		f.then = func() { time.Sleep(delay) }
		return f
	})
	s, err := openService(store, schema, v.addr)
	closeLater(t, s.box, err)

	var output testkit.Log
	start := func() *exec.Cmd {
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), childStore+"="+store, childSchema+"="+schema, childVendor+"="+v.addr), &output
		_, err := cmd.StdinPipe()
		must(t, errors.Join(err, cmd.Start()))
		return cmd
	}
	kill := func(cmd *exec.Cmd) { _, _ = cmd.Process.Kill(), cmd.Wait() }
	children := make([]*exec.Cmd, processes)
	for i := range children {
		children[i] = start()
		defer func() { kill(children[i]) }()
	}
	for round := range kills {
		for n := round * each / kills; n < (round+1)*each/kills; n++ {
			enqueue(t, s.texts, fmt.Sprint("+", n))
			enqueue(t, s.payments, fmt.Sprint("order", n))
		}
		// Most kills should come in the thick of it, and some while a process starts.
		if round%5 != 0 {
			select {
			case <-arrived:
			case <-time.After(500 * time.Millisecond):
			}
		}
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		victim := random.IntN(processes)
		kill(children[victim])
		select {
		case <-arrived:
		default:
		}
		children[victim] = start()
	}
	killing := time.Since(began)

	v.setWeather(nil)
	for stats(t, s.texts).Waiting+stats(t, s.payments).Waiting > 0 && time.Since(began) < 4*time.Minute {
		time.Sleep(200 * time.Millisecond)
	}
	for _, q := range []*Queue[string]{s.texts, s.payments} {
		for m, err := range q.SetAside(t.Context()) {
			t.Errorf("set aside %+v, %v", m, err)
		}
		testkit.Equal(t, "left over", stats(t, q), Stats{})
		crashed, _, err := s.box.store.count(t.Context(), q.name, "attempt > 1")
		if t.Logf("%s: %d were caught by a kill", q.kind.Name, crashed); err != nil || crashed == 0 {
			t.Errorf("the kills proved nothing: %v", err)
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for n := range each {
		for _, name := range []string{fmt.Sprint("+", n), fmt.Sprint("order", n)} {
			testkit.Equal(t, "effects of "+name, v.effects[name], 1)
		}
	}
	testkit.Equal(t, "what the processes printed", output.String(), "")
	t.Logf("%d writes; the kills took %v, and it all took %v", len(v.requests), killing, time.Since(began))
}
