package bench

import (
	"cmp"
	"net/http"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/hashicorp/go-retryablehttp"
)

func withHoldfast(t *testing.T, o outage, vendor http.RoundTripper) http.RoundTripper {
	return newHoldfast(t, o.config(), vendor, nil)
}

// Every peer gets the same total time for a call as holdfast's preset.
func withNoLibrary(_ *testing.T, o outage, vendor http.RoundTripper) http.RoundTripper {
	return withTimeout(vendor, o.config().Timeout.Total)
}

// A tuning is one way to set a peer up.
type tuning struct {
	name             string
	attempts         int
	first, longest   time.Duration // waits, which double
	attempt, openFor time.Duration // zero is no timeout for an attempt, and no breaker
}

const untilTheDeadline = 1000

var tunings = []tuning{
	{"a", 5, time.Second, 30 * time.Second, 0, 0}, // go-retryablehttp's defaults
	{"b", 5, time.Second, 30 * time.Second, 0, time.Minute},
	{"c", untilTheDeadline, 4 * time.Second, 8 * time.Second, 0, 0},
	{"d", untilTheDeadline, 250 * time.Millisecond, 2 * time.Second, 0, 0},
	{"e", untilTheDeadline, time.Second, 4 * time.Second, 2 * time.Second, 0},
	{"f", untilTheDeadline, time.Second, 4 * time.Second, 0, 5 * time.Second},
}

func (s tuning) limitAttempts(vendor http.RoundTripper) http.RoundTripper {
	if s.attempt == 0 {
		return vendor
	}
	return withTimeout(vendor, s.attempt)
}

func (s tuning) retryablehttp(_ *testing.T, o outage, vendor http.RoundTripper) http.RoundTripper {
	client := retryablehttp.NewClient()
	client.HTTPClient = &http.Client{Transport: s.limitAttempts(vendor)}
	client.Logger, client.ErrorHandler = nil, retryablehttp.PassthroughErrorHandler
	client.RetryMax, client.RetryWaitMin, client.RetryWaitMax = s.attempts-1, s.first, s.longest
	retrying := withTimeout(&retryablehttp.RoundTripper{Client: client}, o.config().Timeout.Total)
	if s.openFor == 0 {
		return retrying
	}
	return withGobreaker(retrying, s.openFor)
}

func (s tuning) failsafe(_ *testing.T, o outage, vendor http.RoundTripper) http.RoundTripper {
	var policies []failsafe.Policy[*http.Response]
	if s.openFor > 0 {
		policies = append(policies, circuitbreaker.NewBuilder[*http.Response]().
			HandleIf(isServerFault).WithFailureThresholdRatio(10, 20).WithDelay(s.openFor).Build())
	}
	policies = append(policies, failsafehttp.NewRetryPolicyBuilder().
		WithMaxAttempts(s.attempts).WithBackoff(s.first, s.longest).WithJitterFactor(0.25).ReturnLastFailure().Build())
	return withTimeout(failsafehttp.NewRoundTripper(s.limitAttempts(vendor), policies...), o.config().Timeout.Total)
}

// atItsBest plays o with each tuning of a peer. The best is the one with the fewest
// calls lost or duplicated, and then the fewest wasted requests.
func (o outage) atItsBest(t *testing.T, peer func(tuning) library) (best cost, name string) {
	for _, s := range tunings {
		c := o.meanCost(t, peer(s), seeds)
		if name == "" || cmp.Or(c.lost+c.Duplicates-best.lost-best.Duplicates, c.Wasted-best.Wasted) < 0 {
			best, name = c, s.name
		}
	}
	return best, name
}
