package outbox

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivertype"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/writecheck"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// attachSQLite attaches a Box to a client of the file at path, which has the given middleware.
func attachSQLite(t *testing.T, path string, cfg Config, middleware river.WorkerMiddlewareFunc) *Box {
	db, err := openSQLite(path)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	riverConfig := &river.Config{
		Logger: testkit.Quiet, Workers: river.NewWorkers(), Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 1}},
		RescueStuckJobsAfter: time.Hour, Middleware: []rivertype.Middleware{middleware},
	}
	client, err := river.NewClient(riversqlite.New(db), riverConfig)
	must(t, err)
	b, err := Attach(client, riverConfig, cfg)
	closeLater(t, b, err)
	t.Cleanup(func() { must(t, client.Stop(context.Background())) })
	return b
}

// The first process stops after it has fetched a message, and goes on while a second is sending it.
// This also pins down that River stores nothing for errRecorded.
func TestAThawedRunSendsNothingAndStoresNothing(t *testing.T) {
	t.Parallel()
	path, cfg := filepath.Join(t.TempDir(), "outbox.db"), quick()
	fetched, thaw, sending, answer := make(chan bool), make(chan bool), make(chan bool), make(chan bool)
	v := startVendor(t, fault{then: func() { sending <- true; <-answer }})
	kind := text.kind(newSDKs(v.addr, once), true)
	kind.Attempts = 9
	second := register(t, sqliteAt(t, path)(cfg), kind)
	id := enqueue(t, second, "a")

	cfg.Timeout = 200 * time.Millisecond
	first := register(t, attachSQLite(t, path, cfg, func(ctx context.Context, _ *rivertype.JobRow, work func(context.Context) error) error {
		fetched <- true
		<-thaw
		return work(ctx)
	}), kind)
	must(t, first.box.store.Start(t.Context()))
	<-fetched
	stopped := make(chan error)
	go func() { stopped <- first.box.store.Stop(t.Context()) }() // so that it fetches no more
	time.Sleep(cfg.recoverAfter())
	rescue(t, second.box, 0)
	must(t, second.box.Start(t.Context()))
	<-sending

	before, err := second.box.store.JobGet(t.Context(), id)
	close(thaw)
	must(t, errors.Join(err, <-stopped, first.box.Shutdown(t.Context())))
	after, err := second.box.store.JobGet(t.Context(), id)
	close(answer)
	must(t, err)
	if after.State != rivertype.JobStateRunning || after.Attempt != before.Attempt || string(after.Metadata) != string(before.Metadata) {
		t.Errorf("the thawed run changed the job from %+v to %+v", before, after)
	}
	wantFate(t, second, "")
	v.want(t, 1, 1)
}

func TestMiddlewareThatWrapsErrorsLosesNothing(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "outbox.db")
	sqliteAt(t, path)(quick())
	v, cfg := startVendor(t, fault{status: 429}, fault{status: 400}), quick()
	cfg.Backoff = time.Second
	q := register(t, attachSQLite(t, path, cfg, func(ctx context.Context, _ *rivertype.JobRow, work func(context.Context) error) error {
		return errors.Join(work(ctx))
	}), text.kind(newSDKs(v.addr, once), false))
	enqueue(t, q, "a")
	must(t, q.box.store.Start(t.Context()))
	wantFate(t, q, Refused)
	enqueue(t, q, "b")
	testkit.Equal(t, "set aside", len(settle(t, q)), 1)
	v.want(t, 3, 1)
}

// lapsedLease is that of a process which has just thawed, so no timer of its context has fired.
func lapsedLease() *lease {
	return &lease{claimed: time.Now().Add(-time.Hour), began: time.Now(), cfg: &Config{Timeout: time.Minute}}
}

func TestAWriteIsCheckedAgainstTheClock(t *testing.T) {
	c := &writeCheck{lease: lapsedLease(), atLeastOnce: true}
	testkit.Equal(t, "the error", c.check(t.Context(), writecheck.Write{}), errLate)
}

func TestARequestThatFrozeAfterItsCheckDoesNotLeave(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		var arrived, open atomic.Int64
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
		server.EnableHTTP2 = http2
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
		}
		server.StartTLS()
		defer server.Close()
		l := lapsedLease()
		for _, claimed := range []time.Time{time.Now(), l.claimed} {
			l := &lease{claimed: claimed, began: l.began, cfg: l.cfg}
			req, err := http.NewRequestWithContext(l.guard(t.Context()), http.MethodPost, server.URL, io.NopCloser(strings.NewReader("a")))
			must(t, err)
			resp, err := server.Client().Do(req)
			testkit.Equal(t, "it failed", err != nil, l.lapsed())
			if err == nil {
				must(t, resp.Body.Close())
			}
		}
		testkit.Await(t, "the end of the connections", func() bool { return open.Load() == 0 })
		testkit.Equal(t, "requests that arrived", arrived.Load(), 1)
	}
}

// A frozenConn stops for a while as it begins one of its writes.
type frozenConn struct {
	net.Conn
	writesLeft int
	lasts      time.Duration
}

func (c *frozenConn) Write(p []byte) (int, error) {
	c.writesLeft--
	if c.writesLeft == 0 {
		time.Sleep(c.lasts)
	}
	return c.Conn.Write(p)
}

func TestARequestThatFrozeAfterTheLastHookHasNoEffect(t *testing.T) {
	t.Parallel()
	cfg := &Config{Timeout: 200 * time.Millisecond}
	for write, readTimeout := range map[int]time.Duration{1: 0, 2: cfg.Timeout} { // the headers, and the body
		v := startStrictVendor(t, readTimeout)
		base := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			conn, err := net.Dial("tcp", v.addr)
			return &frozenConn{Conn: conn, writesLeft: write, lasts: 5 * cfg.Timeout}, err
		}}
		tr, err := transport.New(presets.Default("sms"), transport.WithBase(base))
		must(t, err)
		l := &lease{claimed: time.Now(), began: time.Now(), cfg: cfg}
		resp, err := tr.ClientFor(l.guard(t.Context())).PostForm("http://vendor.test", url.Values{"To": {"a"}})
		if err == nil {
			must(t, resp.Body.Close())
		}
		v.want(t, 0, 0)
	}
}

// A token source, say, may keep the values of the context under which it was made.
func TestCallsAfterTheRunAreLeftAlone(t *testing.T) {
	t.Parallel()
	v, cfg, kept := startVendor(t), quick(), make(chan context.Context, 1)
	cfg.Timeout = time.Second
	q := register(t, newSQLite(t)(cfg), Kind[int]{Send: func(ctx context.Context, _ int) error {
		kept <- context.WithoutCancel(ctx)
		return nil
	}})
	enqueue(t, q, 1)
	wantFate(t, q, "")
	time.Sleep(cfg.recoverAfter())
	must(t, newSDKs(v.addr, once).text(<-kept, "a"))
}

func TestARunThatIsCutShortCountsNothingAgainstItsKind(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		cfg, s := quick(), newSDKs(startVendor(t).addr, once)
		cfg.Timeout = time.Second
		q := register(t, open(cfg), Kind[bool]{Send: func(ctx context.Context, late bool) error {
			err := s.pay(ctx, "a")
			if late {
				<-ctx.Done()
			}
			return errors.Join(err, errors.New("the answer could not be read"))
		}})
		for _, late := range []bool{true, false} {
			enqueue(t, q, late)
			settle(t, q)
			habits, err := q.habits.read(t.Context())
			must(t, err)
			testkit.Equal(t, "seen to use keys", habits.Keyed, true)
			testkit.Equal(t, "trusted", habits.trusted(), late)
		}
	})
}
