package holdfasttest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

// So that a Vendor can run for long in staging, it remembers only so much.
const (
	maxSeen   = 1000
	maxWrites = 100_000
)

// A Vendor is an http.RoundTripper that follows a script. It is safe for concurrent use.
// Set its fields before the first request.
type Vendor struct {
	// Base answers the requests that the vendor acts on. Nil answers 200 with "{}".
	Base http.RoundTripper
	// IgnoresKeys says that an Idempotency-Key prevents no duplicate, as at Twilio.
	IgnoresKeys bool

	mu                            sync.Mutex
	script                        script
	seen                          []Arrival
	writes, olderWrites           map[digest]bool // and their keys
	requests, effects, duplicates int
}

type digest [sha256.Size]byte

// An Arrival is a request as the vendor saw it. Its Body has been read into Payload, and At
// is when it came.
type Arrival struct {
	*http.Request
	Payload string
	At      time.Time
}

// NewVendor returns a Vendor whose script begins now. When that is over, it is [Healthy].
func NewVendor(script ...Step) *Vendor {
	v := new(Vendor)
	v.Play(script...)
	return v
}

// Play replaces what is left of the script with one that begins now. The counts go on.
func (v *Vendor) Play(steps ...Step) {
	next := script{began: time.Now()}
	for i, s := range steps {
		if s == nil || s.step().behavior == nil {
			panic(fmt.Sprintf("holdfasttest: step %d is nil", i+1))
		}
		next.steps = append(next.steps, s.step())
		if s.step().endless && i < len(steps)-1 {
			panic(fmt.Sprintf("holdfasttest: step %d never ends, so the next never begins: give it For or Times", i+1))
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.script = next
}

type vendorKey struct{}

// RoundTrip implements http.RoundTripper. It reads the whole request body into memory.
func (v *Vendor) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := Behavior(v.receive).RoundTrip(req)
	if err == nil && resp != nil && resp.Status == "" {
		resp.Status = fmt.Sprintf("%d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
		resp.Proto, resp.ProtoMajor, resp.ProtoMinor = "HTTP/1.1", 1, 1
	}
	if err == nil && resp != nil {
		resp.Request = req
	}
	return resp, err
}

func (v *Vendor) receive(req *http.Request, body []byte) (*http.Response, error) {
	if err := context.Cause(req.Context()); err != nil {
		return nil, err
	}
	asItCame := req.Clone(req.Context()) // the caller may change it, and send it again
	v.mu.Lock()
	now := time.Now() // under the lock, since the script's time must not run backwards
	v.requests++
	if len(v.seen) == maxSeen {
		v.seen = v.seen[1:]
	}
	v.seen = append(v.seen, Arrival{asItCame, string(body), now})
	behavior := v.script.next(now)
	v.mu.Unlock()
	return behavior(req.WithContext(context.WithValue(req.Context(), vendorKey{}, v)), body)
}

// serve acts on a request, for the Vendor that it came through if there is one.
func serve(req *http.Request, body []byte) (*http.Response, error) {
	v, _ := req.Context().Value(vendorKey{}).(*Vendor)
	var base http.RoundTripper = Answer(http.StatusOK, "{}", "Content-Type", "application/json")
	if v != nil && v.Base != nil {
		base = v.Base
	}
	// The base may itself be a Behavior, which must not come back to v.
	whole := req.WithContext(context.WithValue(req.Context(), vendorKey{}, nil))
	if req.Body != nil && req.Body != http.NoBody {
		whole.Body = io.NopCloser(bytes.NewReader(body))
	}
	resp, err := base.RoundTrip(whole)
	if v != nil && err == nil && resp.StatusCode < http.StatusBadRequest {
		v.tookEffect(req, body)
	}
	return resp, err
}

func (v *Vendor) tookEffect(req *http.Request, body []byte) {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if key := req.Header.Get("Idempotency-Key"); key != "" && !v.IgnoresKeys && v.remember(sha256.Sum256([]byte(key))) {
		return
	}
	again := v.remember(sha256.Sum256(fmt.Appendf(nil, "%s %s\n%s", req.Method, req.URL, body)))
	switch {
	case !again:
		v.effects++
	case req.Method != http.MethodPut && req.Method != http.MethodDelete:
		v.effects++
		v.duplicates++
	}
}

// remember reports whether d was known.
func (v *Vendor) remember(d digest) bool {
	known := v.writes[d] || v.olderWrites[d]
	if v.writes == nil || len(v.writes) >= 2*maxWrites {
		v.writes, v.olderWrites = map[digest]bool{}, v.writes
	}
	v.writes[d] = true
	return known
}

func (v *Vendor) read(count *int) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return *count
}

// Requests returns how many requests were made, refused connections included.
func (v *Vendor) Requests() int { return v.read(&v.requests) }

// Effects returns how many writes took effect, duplicates included. A write that has the
// Idempotency-Key of an earlier one has no effect, and nor has a repeated PUT or DELETE.
func (v *Vendor) Effects() int { return v.read(&v.effects) }

// Duplicates returns how many of the Effects had the method, URL and body of an earlier one,
// among at least the last 100,000. So give each write that a test means to make its own URL
// or body.
func (v *Vendor) Duplicates() int { return v.read(&v.duplicates) }

// Seen returns the latest 1,000 requests, oldest first, so that a test can check what was
// sent and when.
func (v *Vendor) Seen() []Arrival {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.seen)
}
