package storm

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/transport"
)

// A Library puts itself in front of a vendor, with as much of the preset as it can take.
type Library func(preset transport.Config, vendor http.RoundTripper) http.RoundTripper

// NoLibrary leaves the vendor as it is. Callers give up after the preset's total timeout.
func NoLibrary(_ transport.Config, vendor http.RoundTripper) http.RoundTripper { return vendor }

// A game is one playing of a storm.
type game struct {
	Storm
	preset   transport.Config
	began    time.Time
	capacity *rate.Limiter // under overload

	mu   sync.Mutex
	sent []sending // by item
	cost Cost
}

// sending is what the vendor has seen of one call.
type sending struct {
	requests   int
	tookEffect bool
	unanswered bool // its latest request may yet take effect
}

// Play makes the storm's calls through library, in a synctest bubble of its own.
func (s Storm) Play(t *testing.T, library Library) Cost {
	g := &game{Storm: s, preset: s.Config(), sent: make([]sending, len(s.calls)), cost: Cost{Calls: len(s.calls)}}
	synctest.Test(t, func(t *testing.T) {
		g.began, g.capacity = time.Now(), rate.NewLimiter(rate.Limit(s.rate*4/5), 5)
		client := library(s.Config(), holdfasttest.Behavior(g.answer))
		var callers sync.WaitGroup
		for _, c := range s.calls {
			time.Sleep(c.at - time.Since(g.began))
			callers.Go(func() { g.call(t, client, c) })
		}
		callers.Wait()
		time.Sleep(time.Hour) // a library's timers must run out inside the bubble
	})
	return g.cost
}

func (g *game) call(t *testing.T, client http.RoundTripper, c call) {
	// The second is so that a library's own timeout comes first.
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(g.deadline, g.preset.Timeout.Total+time.Second))
	defer cancel()
	resp, err := client.RoundTrip(g.request(ctx, t, c))
	if err == nil {
		_, err = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close() // the read's error is the one that counts
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cost.Waited += max(time.Since(g.began)-c.at-g.vendor.endpoints[c.endpoint].latency, 0)
	if err == nil && resp.StatusCode == http.StatusOK {
		g.cost.Wasted--
		return
	}
	g.cost.Lost++
	switch hit, reset := g.exposure(c); {
	case hit:
	case reset:
		g.cost.Reset++
	default:
		g.cost.Bystanders++
	}
}

// exposure reports whether c was made during a fault that covers it, and whether it was made while
// such a fault may have left its circuit open.
func (g *game) exposure(c call) (hit, reset bool) {
	hold, open := g.preset.Retry.Hold, g.preset.Breaker.Reset
	troubled := time.Duration(-1) // since when faults that cover c have followed one another
	for i, f := range g.faults {
		if !f.covers(c) {
			continue
		}
		if troubled < 0 || g.faults[i-1].ends() < f.begins {
			troubled = f.begins
		}
		hit = hit || (c.at >= f.begins && c.at < f.ends())
		// With no success on record, the rule of half needs only five calls.
		mayOpen := f.begins == 0 || (f.total() && f.ends()-troubled >= hold)
		reset = reset || (mayOpen && c.at >= f.begins && c.at < f.ends()+g.preset.Timeout.Total+open)
	}
	return hit, reset
}

func (g *game) request(ctx context.Context, t *testing.T, c call) *http.Request {
	e, number, host := g.vendor.endpoints[c.endpoint], strconv.Itoa(c.item), g.vendor.host
	if g.hosts > 1 {
		host = fmt.Sprintf("region%d.%s", c.host, host)
	}
	var body io.Reader
	if e.method == http.MethodPost || e.method == http.MethodPut {
		body = strings.NewReader(`{"model":"one"}`)
	}
	name := strings.Map(func(digit rune) rune { return 'k' + digit - '0' }, number)
	req := testkit.Request(ctx, t, e.method, "https://"+host+strings.NewReplacer("{n}", number, "{w}", name).Replace(e.path), body)
	req.Header.Set("Authorization", "Bearer tenant"+strconv.Itoa(c.tenant))
	req.Header.Set("X-Item", number)
	if e.keyed {
		req.Header.Set("Idempotency-Key", number)
	}
	return req
}

func (g *game) answer(req *http.Request, _ []byte) (*http.Response, error) {
	item, _ := strconv.Atoi(req.Header.Get("X-Item")) // request wrote it
	c := g.calls[item]
	symptom := g.arrive(c)
	wait := 15 * time.Millisecond
	switch symptom {
	case "":
		wait = g.vendor.endpoints[c.endpoint].latency
	case silence:
		wait = 24 * time.Hour
	default:
	}
	if err := testkit.Sleep(req.Context(), wait); err != nil {
		return nil, err
	}
	if symptom == noConnection {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	resp := testkit.Reply(cmp.Or(statusOf[symptom], http.StatusOK), "{}", "Content-Type", "application/json")
	resp.Request = req
	if symptom == throttled {
		resp.Header.Set("Retry-After", "2")
	}
	return resp, nil
}

// arrive counts a request of c, and returns what it is to get. That is "" for a success.
func (g *game) arrive(c call) (got symptom) {
	g.mu.Lock()
	defer g.mu.Unlock()
	e, sent := g.vendor.endpoints[c.endpoint], &g.sent[c.item]
	dice := rand.New(rand.NewPCG(g.seed, uint64(c.item<<16+sent.requests))) //nolint:gosec // it is not negative
	for _, f := range g.faults {
		showing := got == "" && f.covers(c) && f.showsAt(time.Since(g.began))
		if showing && (f.scope != byChance || dice.IntN(5) == 0) && (f.scope != overload || !g.capacity.Allow()) {
			got = f.symptom
		}
	}
	takesEffect := got == "" || ((got == badGateway || got == silence) && dice.IntN(4) == 0)
	switch {
	case e.method == http.MethodGet || e.keyed:
	case e.method == http.MethodPost && takesEffect && sent.tookEffect, e.method != http.MethodPost && sent.unanswered:
		g.cost.Duplicates++
	}
	sent.requests++
	sent.tookEffect, sent.unanswered = sent.tookEffect || takesEffect, got == silence
	g.cost.Wasted++
	return got
}
