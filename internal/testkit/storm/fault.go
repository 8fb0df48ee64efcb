package storm

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

// A fault is one thing that goes wrong.
type fault struct {
	scope         scope
	symptom       symptom
	begins, lasts time.Duration
	// period, if it is not zero, makes the fault come and go: it shows for the first third of each.
	period time.Duration
}

// A scope says which calls a fault hits.
type scope string

const (
	everything  scope = "everything"
	oneHost     scope = "one host"
	oneEndpoint scope = "one endpoint"
	oneTenant   scope = "one tenant"
	oneShard    scope = "one item in six"
	byChance    scope = "one request in five"
	overload    scope = "what exceeds four fifths of the load"
)

// A symptom is what a request that is hit gets.
type symptom string

const (
	serverError  symptom = "500"
	badGateway   symptom = "502" // the request may have been carried out
	unavailable  symptom = "503"
	throttled    symptom = "429"
	silence      symptom = "silence"
	noConnection symptom = "no connection"
)

var statusOf = map[symptom]int{
	serverError: http.StatusInternalServerError, badGateway: http.StatusBadGateway,
	unavailable: http.StatusServiceUnavailable, throttled: http.StatusTooManyRequests,
}

func (s *Storm) drawFault(dice *rand.Rand, begins time.Duration) fault {
	f := fault{
		scope:   oneOf(dice, everything, everything, oneHost, oneEndpoint, oneEndpoint, oneTenant, oneShard, byChance, overload),
		symptom: oneOf(dice, serverError, badGateway, unavailable, unavailable, throttled, silence),
		begins:  begins, lasts: oneOf[time.Duration](dice, 1, 4, 10, 20, 50, 100) * time.Second,
	}
	switch f.scope {
	case everything, oneHost:
		f.symptom = oneOf(dice, f.symptom, f.symptom, f.symptom, noConnection)
	case overload:
		f.symptom, s.batch = oneOf(dice, unavailable, throttled), 1
	default:
	}
	if f.lasts > 30*time.Second && f.scope != overload && dice.IntN(2) == 0 {
		f.period = oneOf[time.Duration](dice, 3, 15) * time.Second
	}
	return f
}

func (f fault) ends() time.Duration { return f.begins + f.lasts }

// covers reports whether f can hit c.
func (f fault) covers(c call) bool {
	switch f.scope {
	case oneHost:
		return c.host == 0
	case oneEndpoint:
		return c.endpoint == 0
	case oneTenant:
		return c.tenant == 0
	case oneShard:
		return rand.New(rand.NewPCG(uint64(c.item), 0)).IntN(6) == 0 //nolint:gosec // it is not negative
	default:
		return true
	}
}

// showsAt reports whether f is hitting calls at that moment.
func (f fault) showsAt(at time.Duration) bool {
	return at >= f.begins && at < f.ends() && (f.period == 0 || (at-f.begins)%f.period < f.period/3)
}

// total reports whether nothing that f covers gets through while it lasts.
func (f fault) total() bool {
	return f.period == 0 && f.scope != byChance && f.scope != overload && f.scope != oneShard
}

func (f fault) String() string {
	text := fmt.Sprintf("%s for %s from %v to %v", f.symptom, f.scope, f.begins, f.ends())
	if f.period > 0 {
		text += fmt.Sprintf(", coming every %v", f.period)
	}
	return text + ";"
}
