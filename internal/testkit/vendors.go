package testkit

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

// Says returns a vendor that always gives the same answer. header is a list of
// names and values.
func Says(status int, body string, header ...string) Base {
	return func(*http.Request, []byte) (*http.Response, error) { return Reply(status, body, header...), nil }
}

// Status is Says with the name of the status as the body.
func Status(status int, header ...string) Base {
	return Says(status, http.StatusText(status), header...)
}

// Fails returns a vendor whose every request ends with err.
func Fails(err error) Base {
	return func(*http.Request, []byte) (*http.Response, error) { return nil, err }
}

// After delays a vendor's answers by d.
func After(d time.Duration, vendor Base) Base {
	return func(req *http.Request, body []byte) (*http.Response, error) {
		if err := Sleep(req.Context(), d); err != nil {
			return nil, err
		}
		return vendor(req, body)
	}
}

// Hang is a vendor that never answers.
var Hang Base = func(req *http.Request, _ []byte) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

// Varying returns a vendor that asks next for each answer's status and delay.
// Calls of next do not overlap.
func Varying(next func() (status int, delay time.Duration)) Base {
	var mu sync.Mutex
	return func(req *http.Request, _ []byte) (*http.Response, error) {
		mu.Lock()
		status, delay := next()
		mu.Unlock()
		return Reply(status, "{}"), Sleep(req.Context(), delay)
	}
}

// An Arrival is a request as the vendor saw it.
type Arrival struct {
	*http.Request
	Payload string
	At      time.Time
}

// A Script is a vendor that gives its answers in turn, and keeps the requests.
type Script struct {
	mu      sync.Mutex
	answers []Base
	seen    []Arrival
}

// InTurn returns a Script. Its last answer repeats for ever.
func InTurn(answers ...Base) *Script { return &Script{answers: answers} }

// RoundTrip implements http.RoundTripper.
func (s *Script) RoundTrip(req *http.Request) (*http.Response, error) {
	return Base(s.answer).RoundTrip(req)
}

func (s *Script) answer(req *http.Request, body []byte) (*http.Response, error) {
	s.mu.Lock()
	answer := s.answers[min(len(s.seen), len(s.answers)-1)]
	s.seen = append(s.seen, Arrival{req, string(body), time.Now()})
	s.mu.Unlock()
	return answer(req, body)
}

// Seen returns the requests so far.
func (s *Script) Seen() []Arrival {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}
