package testkit

import (
	"net/http"
	"sync"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
)

// Varying returns a vendor that asks next for each answer's status and delay.
// Calls of next do not overlap.
func Varying(next func() (status int, delay time.Duration)) holdfasttest.Behavior {
	var mu sync.Mutex
	return func(req *http.Request, body []byte) (*http.Response, error) {
		mu.Lock()
		status, delay := next()
		mu.Unlock()
		return holdfasttest.Answer(status, "{}").After(delay)(req, body)
	}
}

// InTurn returns a vendor that gives each answer once, and the last for ever.
func InTurn(answers ...holdfasttest.Behavior) *holdfasttest.Vendor {
	script := make([]holdfasttest.Step, len(answers))
	for i, answer := range answers {
		if script[i] = answer; i < len(answers)-1 {
			script[i] = answer.Times(1)
		}
	}
	return holdfasttest.NewVendor(script...)
}
