//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/postgres"
)

var full = flag.Bool("full", false, "use 2,000 endpoints, and wait the minutes that recovery from the kill takes")

// childDatabase names the variable that makes the test binary a server to be killed.
const childDatabase = "WEBHOOKS_TEST_DATABASE"

func TestMain(m *testing.M) {
	if database := os.Getenv(childDatabase); database != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // ends if the test dies
			os.Exit(0)
		}()
		log.Fatal(run(context.Background(), database, []string{"-allow-private", "serve"}, io.Discard, testkit.Quiet))
	}
	defer postgres.Stop()
	m.Run()
}

func newDatabase(t *testing.T) (url string, pool *pgxpool.Pool) {
	server, err := pgxpool.New(t.Context(), postgres.URL(t))
	testkit.Must(t, err)
	defer server.Close()
	name := fmt.Sprint("shop", time.Now().UnixNano())
	_, err = server.Exec(t.Context(), "CREATE DATABASE "+name)
	testkit.Must(t, err)
	url = postgres.URL(t) + "&dbname=" + name
	pool, err = pgxpool.New(t.Context(), url)
	testkit.Must(t, err)
	t.Cleanup(pool.Close)
	return url, pool
}

// An endpoint checks signatures, drops repeats, and wants each order after the one before.
type endpoint struct {
	t        *testing.T
	url      string
	received *atomic.Int64 // by all endpoints, without repeats

	mu      sync.Mutex
	secret  string
	status  int // the answer in place of a success, if not zero
	orders  int64
	lastID  string
	repeats int
}

func listen(t *testing.T, handler http.Handler) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	server := &http.Server{Handler: handler}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	t.Cleanup(func() { _ = server.Close() })
	return "http://" + listener.Addr().String() + "/hooks"
}

func newEndpoint(t *testing.T, received *atomic.Int64) *endpoint {
	e := &endpoint{t: t, received: received}
	e.url = listen(t, e)
	return e
}

func (e *endpoint) set(secret string, status int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.secret, e.status = strings.TrimSpace(secret), status
}

func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler) // the sender was killed
	}
	time.Sleep(5 * time.Millisecond)
	e.mu.Lock()
	defer e.mu.Unlock()
	var payload struct{ Data event }
	verifier, err := standardwebhooks.NewWebhook(e.secret)
	if err == nil {
		err = errors.Join(verifier.Verify(body, r.Header), json.Unmarshal(body, &payload))
	}
	switch id := r.Header.Get("Webhook-Id"); {
	case err != nil:
		e.t.Error(err)
	case e.status != 0:
		w.Header().Set("Location", "/moved")
		w.WriteHeader(e.status)
	case id == e.lastID:
		e.repeats++
	case payload.Data.Order != e.orders+1:
		e.t.Errorf("%s got order %d after %d", payload.Data.Customer, payload.Data.Order, e.orders)
	default:
		e.orders, e.lastID = payload.Data.Order, id
		e.received.Add(1)
	}
}

// deadURL refuses connections, answers 503, or says nothing.
func deadURL(t *testing.T, n int) string {
	switch n % 3 {
	case 0: // a port that stays the test's own, and on which it does not listen
		socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
		testkit.Must(t, err)
		t.Cleanup(func() { _ = syscall.Close(socket) })
		testkit.Must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
		addr, err := syscall.Getsockname(socket)
		testkit.Must(t, err)
		return fmt.Sprintf("http://127.0.0.1:%d/hooks", addr.(*syscall.SockaddrInet4).Port)
	case 1:
		return listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	default:
		return listen(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}))
	}
}

func TestDeadEndpointsAndAKillLoseNothing(t *testing.T) {
	t.Parallel()
	const orders = 5
	customers, patience := 200, time.Minute
	if *full {
		customers, patience = 2000, 8*time.Minute
	}
	database, pool := newDatabase(t)
	ctx, received := t.Context(), new(atomic.Int64)
	s, err := openShop(ctx, pool, true, testkit.Quiet)
	testkit.Must(t, err)
	defer func() { testkit.Must(t, s.box.Shutdown(ctx)) }()
	var live []*endpoint
	for n := range customers {
		if n%20 == 0 {
			_, err := s.addCustomer(ctx, fmt.Sprint(n), deadURL(t, n))
			testkit.Must(t, err)
			continue
		}
		e := newEndpoint(t, received)
		secret, err := s.addCustomer(ctx, fmt.Sprint(n), e.url)
		testkit.Must(t, err)
		e.set(secret, 0)
		live = append(live, e)
	}
	var placed atomic.Int64
	testkit.Spread(customers*orders, 4, func() {
		if _, err := s.placeOrder(ctx, fmt.Sprint(int(placed.Add(1))%customers), "an anvil"); err != nil {
			t.Error(err)
		}
	})

	serve := func() (kill func()) {
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), childDatabase+"="+database+"&application_name=child"), os.Stderr
		_, err := cmd.StdinPipe()
		testkit.Must(t, errors.Join(err, cmd.Start()))
		return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	}
	began, total := time.Now(), int64(len(live)*orders)
	awaitShare := func(percent int64) {
		for received.Load() < total*percent/100 && time.Since(began) < patience {
			time.Sleep(time.Millisecond)
		}
		t.Logf("%d of %d had arrived after %v", received.Load(), total, time.Since(began).Round(100*time.Millisecond))
	}
	kill := serve()
	awaitShare(40)
	kill()
	if !*full { // do now what River's leader does after three minutes
		testkit.Await(t, "the end of the killed server's statements", func() bool {
			var left int
			err := pool.QueryRow(ctx, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'child'").Scan(&left)
			return err == nil && left == 0
		})
		_, err = pool.Exec(ctx, "UPDATE holdfast_outbox.river_job SET state = 'available' WHERE state = 'running'")
		testkit.Must(t, err)
	}
	defer serve()()
	awaitShare(95)
	awaitShare(100)

	testkit.Equal(t, "webhooks received", received.Load(), total)
	repeats := 0
	for _, e := range live {
		e.mu.Lock()
		repeats += e.repeats
		e.mu.Unlock()
	}
	t.Logf("the endpoints dropped %d repeats", repeats)
	testkit.Await(t, "only the webhooks of dead endpoints are left, and none needs a person", func() bool {
		left, err := s.webhooks.Stats(ctx)
		return err == nil && left.Waiting == (customers-len(live))*orders && left.SetAside == 0
	})
}

func TestCommands(t *testing.T) {
	t.Parallel()
	database, _ := newDatabase(t)
	try := func(args ...string) (string, error) {
		var out strings.Builder
		err := run(t.Context(), database, args, &out, testkit.Quiet)
		return out.String(), err
	}
	do := func(args ...string) string {
		out, err := try(args...)
		testkit.Must(t, err)
		return out
	}
	// serveUntil serves until list shows the text, or shows nothing if that is empty.
	serveUntil := func(text string, args ...string) {
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- run(ctx, database, append(args, "serve"), io.Discard, testkit.Quiet) }()
		defer func() {
			stop()
			testkit.Must(t, <-done)
		}()
		testkit.Await(t, "a list with "+text, func() bool {
			time.Sleep(50 * time.Millisecond)
			list := do("list")
			return list == text || (text != "" && strings.Contains(list, text))
		})
	}
	e := newEndpoint(t, new(atomic.Int64))
	for want, args := range map[string][]string{
		"usage": {"order"}, "not public": {"add", "acme", e.url}, "must begin with": {"add", "acme", "acme.example"}, "no customer": {"order", "acme", "x"},
	} {
		if _, err := try(args...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %q in it", args, err, want)
		}
	}
	secret := do("-allow-private", "add", "acme", e.url)
	testkit.Equal(t, "the secret after a change", do("-allow-private", "add", "acme", e.url), secret)
	testkit.Equal(t, "the orders' numbers", do("order", "acme", "an anvil")+do("order", "acme", "a rocket"), "1\n2\n")

	e.set(secret, 0)
	serveUntil("order 1\trefused\tthe address is not public")
	testkit.Equal(t, "resent", do("resend", "other")+do("resend", "acme"), "0\n1\n")
	for _, status := range []int{http.StatusNotFound, http.StatusTemporaryRedirect, http.StatusGone} {
		e.set(secret, status)
		serveUntil(fmt.Sprint("status ", status), "-allow-private")
	}
	if list := do("list"); !strings.Contains(list, "order 2\twaiting\tit is in line behind message 1") || e.received.Load() > 0 {
		t.Errorf("%d arrived, and it lists:\n%s", e.received.Load(), list)
	}
	e.set(secret, 0)
	testkit.Equal(t, "resent", do("resend", "acme"), "1\n")
	serveUntil("", "-allow-private")
	testkit.Equal(t, "received", e.received.Load(), 2)
}
