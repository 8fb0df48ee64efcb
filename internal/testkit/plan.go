package testkit

import (
	"net/http"
	"strconv"
	"sync"
	"time"
)

// A Plan is a simulated vendor that works on so many requests at once, and
// answers 429 to the rest.
type Plan struct {
	Slots  func() int
	Work   time.Duration // for one request
	States bool          // it sends Concurrency-Limit

	mu              sync.Mutex
	busy, throttled int
}

// RoundTrip implements http.RoundTripper.
func (p *Plan) RoundTrip(req *http.Request) (*http.Response, error) {
	const travel = 10 * time.Millisecond
	if err := Sleep(req.Context(), travel); err != nil {
		return nil, err
	}
	slots := p.Slots()
	status, took := http.StatusOK, p.Work
	p.mu.Lock()
	if p.busy < slots {
		p.busy++
		// The slot is held until the work is done, even if the caller leaves.
		time.AfterFunc(p.Work-travel, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.busy--
		})
	} else {
		p.throttled++
		status, took = http.StatusTooManyRequests, travel
	}
	p.mu.Unlock()
	if err := Sleep(req.Context(), took); err != nil {
		return nil, err
	}
	resp := Reply(status, "page")
	if p.States {
		resp.Header.Set("Concurrency-Limit", strconv.Itoa(slots))
	}
	return resp, nil
}

// Throttled returns how many 429s it has sent.
func (p *Plan) Throttled() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.throttled
}
