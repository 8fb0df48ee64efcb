package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const (
	laneCount = 4
	total     = 3 * time.Second
	hold      = time.Second
	// lateness is what a busy machine may add to a timeout.
	lateness = 10 * time.Second
)

// A lane is one transport and its server.
type lane struct {
	name, url string
	kit       *transport.Transport
	calls     atomic.Int64
}

// openLanes returns a lane for each protocol, with and without the optional sections.
func openLanes(l *ledger) (lanes []*lane, stop func(), err error) {
	var servers []*httptest.Server
	stop = func() {
		for _, server := range servers {
			server.Close()
		}
	}
	for i, name := range [laneCount]string{"HTTP/1.1", "HTTP/2", "HTTP/1.1, all sections", "HTTP/2, all sections"} {
		server := httptest.NewUnstartedServer(&vendor{ledger: l})
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		if server.EnableHTTP2 = i%2 == 1; server.EnableHTTP2 {
			server.StartTLS()
		} else {
			server.Start()
		}
		servers = append(servers, server)
		base, _ := server.Client().Transport.(*http.Transport)
		base.MaxIdleConnsPerHost = 256

		cfg := presets.Default(name)
		cfg.Timeout.Total, cfg.Retry.Max, cfg.Rules.ReplayBytes = total, 5*time.Millisecond, 32<<10
		cfg.Retry.Hold = hold
		// The circuit opens now and then, and briefly.
		cfg.Breaker = policy.Breaker{Consecutive: 5, Reset: 2 * time.Millisecond, Probes: 2}
		opts := []transport.Option{transport.WithBase(base), policy.WithLogger(testkit.Quiet)}
		if i >= 2 {
			cfg.Timeout.Attempt, cfg.Timeout.Idle, cfg.Retry.HedgeAfter = time.Second, time.Second, 30*time.Millisecond
			cfg.Limit = policy.Limit{Concurrency: 48, Queue: 128}
			opts = append(opts, transport.WithFallback(func(_ *http.Request, cause error) (*http.Response, error) {
				if !policy.NotSent(cause) {
					return nil, cause
				}
				return testkit.Reply(http.StatusAccepted, "queued"), nil
			}))
		}
		kit, err := transport.New(cfg, opts...)
		if err != nil {
			stop()
			return nil, nil, err
		}
		lanes = append(lanes, &lane{name: name, url: server.URL, kit: kit})
	}
	return lanes, stop, nil
}

func (ln *lane) call(ctx context.Context, l *ledger, id int) {
	ln.calls.Add(1)
	e, dice := &l.entries[id], l.dice(id, forCaller)
	if dice.IntN(30) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(time.Duration(dice.IntN(20_000))*time.Microsecond, cancel).Stop()
	}
	req, err := ln.request(ctx, l, id, dice)
	if err != nil {
		l.violate("call %d: %v", id, err)
		return
	}
	start := time.Now()
	defer func() {
		if took := time.Since(start); took > total+lateness {
			l.violate("call %d took %v", id, took)
		}
	}()
	resp, err := ln.kit.Client().Do(req)
	if err != nil || resp.Header.Get(transport.FallbackHeader) != "" {
		e.notSent = req.Method != http.MethodGet && (err == nil || policy.NotSent(err))
		httpx.Discard(resp)
		time.Sleep(time.Millisecond) // or an open circuit would use up the calls
		return
	}
	e.confirmed = resp.StatusCode == http.StatusOK
	if !e.confirmed && dice.IntN(2) == 0 {
		return // as SDKs do, without closing the body
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusTooManyRequests || dice.IntN(50) == 0 {
		return
	}
	got, err := io.ReadAll(resp.Body)
	if want := l.text(id, forDownload); !strings.HasPrefix(want, string(got)) || (err == nil && len(got) != len(want)) {
		l.violate("call %d: the body of a %d arrived changed: %d bytes of %d", id, resp.StatusCode, len(got), len(want))
	}
}

func (ln *lane) request(ctx context.Context, l *ledger, id int, dice *rand.Rand) (*http.Request, error) {
	e, url := &l.entries[id], ln.url+"/"+strconv.Itoa(id)
	method := []string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodPost}[dice.IntN(4)]
	var body io.Reader
	if method != http.MethodGet {
		body = strings.NewReader(l.text(id, forUpload))
	}
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	switch {
	case dice.IntN(10) == 0:
		// With a key or as a GET, net/http would resend it if it could.
		req.Header.Set("Idempotency-Key", strconv.Itoa(id))
		req, e.unsafe = req.WithContext(transport.ContextWithRepeat(ctx, false)), true
	case method == http.MethodPost && dice.IntN(3) == 0:
		req.Header.Set("Idempotency-Key", strconv.Itoa(id))
	default:
		e.unsafe = method == http.MethodPost
	}
	if kind := dice.IntN(4); body != nil && kind < 2 {
		req.GetBody = func() (io.ReadCloser, error) {
			e.opened.Add(1)
			return countedBody{strings.NewReader(l.text(id, forUpload)), e}, nil
		}
		if req.Body, _ = req.GetBody(); kind == 0 {
			req.GetBody, req.ContentLength = nil, -1
		}
	}
	return req, nil
}

type countedBody struct {
	io.Reader
	entry *entry
}

func (b countedBody) Close() error {
	b.entry.closed.Add(1)
	return nil
}

// report prints the lane's counters, and checks that they add up.
func (ln *lane) report(l *ledger) {
	var s policy.Stats
	if !testkit.Eventually(func() bool {
		s = ln.kit.Stats()
		return s.Fires == ln.calls.Load() && s.Fires == s.Successes+s.Failures+s.Ignored+s.Rejects &&
			!slices.ContainsFunc(s.Circuits, func(c policy.CircuitStats) bool { return c.Limit.InFlight != 0 })
	}) {
		l.violate("%s: %d calls were counted as %+v", ln.name, ln.calls.Load(), s)
	}
	fmt.Printf("%s: %+v\n", ln.name, s.Counters)
}
