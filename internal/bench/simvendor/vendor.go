// Package simvendor is a vendor in memory, for use on the simulated time of
// testing/synctest. It knows nothing of holdfast, so it treats every library alike.
package simvendor

import (
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
)

// An Arrival is one request, and what a [Script] may want to know about it.
type Arrival struct {
	*http.Request
	Time   time.Duration // since the script began
	Others int           // requests that are not yet answered
	Rand   *rand.Rand
}

// A Reply is how the vendor treats one request.
type Reply struct {
	Status     int
	Delay      time.Duration
	RetryAfter time.Duration
	Applied    bool // a write takes effect despite an error status
	Refuse     bool // there is no connection
}

// Silence is a reply that comes too late for any caller.
var Silence = Reply{Status: http.StatusGatewayTimeout, Delay: 24 * time.Hour}

// A Script decides each reply. The zero Reply is a success in the usual time.
// It is called for one request at a time.
type Script func(Arrival) Reply

// A Vendor is an http.RoundTripper. It tells writes apart by their bodies, and
// applies a write only once for each Idempotency-Key.
type Vendor struct {
	Latency time.Duration // of a success
	Script  Script
	Begins  time.Time // until then, every request succeeds
	Rand    *rand.Rand

	mu      sync.Mutex
	busy    int
	applied map[string]string // the key of each body
	tally   Tally
}

// A Tally is the harm that a vendor has seen.
type Tally struct {
	Wasted     int // requests that were not to get a success
	Duplicates int // writes that took effect again
}

// Tally returns the counts so far.
func (v *Vendor) Tally() Tally {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.tally
}

// RoundTrip answers req as the script says, unless its context ends first.
func (v *Vendor) RoundTrip(req *http.Request) (*http.Response, error) {
	return holdfasttest.Behavior(v.answer).RoundTrip(req)
}

func (v *Vendor) answer(req *http.Request, body []byte) (*http.Response, error) {
	reply := v.arrive(req, string(body))
	defer v.leave()
	if err := testkit.Sleep(req.Context(), reply.Delay); err != nil {
		return nil, err
	}
	if reply.Refuse {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	resp := testkit.Reply(reply.Status, "{}", "Content-Type", "application/json")
	if resp.Request = req; reply.RetryAfter > 0 {
		resp.Header.Set("Retry-After", strconv.Itoa(int(reply.RetryAfter/time.Second)))
	}
	return resp, nil
}

func (v *Vendor) arrive(req *http.Request, body string) (reply Reply) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if elapsed := time.Since(v.Begins); elapsed >= 0 {
		reply = v.Script(Arrival{req, elapsed, v.busy, v.Rand})
	}
	if reply == (Reply{}) {
		reply = Reply{Status: http.StatusOK, Delay: v.Latency}
	}
	v.busy++
	if reply.Status != http.StatusOK {
		v.tally.Wasted++
	}
	if req.Method == http.MethodPost && (reply.Status == http.StatusOK || reply.Applied) {
		v.apply(body, req.Header.Get("Idempotency-Key"))
	}
	return reply
}

func (v *Vendor) apply(body, key string) {
	if v.applied == nil {
		v.applied = map[string]string{}
	}
	if earlier, again := v.applied[body]; again && (key == "" || key != earlier) {
		v.tally.Duplicates++
	}
	v.applied[body] = key
}

func (v *Vendor) leave() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.busy--
}
