package bench

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/sony/gobreaker/v2"

	"github.com/holdfast/holdfast/internal/testkit"
)

// The peers get the numbers of presets.Default, as far as they can take them.
const (
	attempts     = 4
	totalTimeout = 30 * time.Second
	firstWait    = 100 * time.Millisecond
	longestWait  = 10 * time.Second
	openFor      = time.Minute
)

func newGobreaker[T any](openFor time.Duration) *gobreaker.CircuitBreaker[T] {
	return gobreaker.NewCircuitBreaker[T](gobreaker.Settings{
		Interval:     5 * time.Minute,
		BucketPeriod: 15 * time.Second,
		Timeout:      openFor,
		ReadyToTrip: func(c gobreaker.Counts) bool {
			ended := c.TotalSuccesses + c.TotalFailures
			return c.ConsecutiveFailures >= 20 || (ended >= 5 && 2*c.TotalFailures >= ended)
		},
	})
}

var errServer = errors.New("server error")

// newRetryablehttp stacks gobreaker, context.WithTimeout and go-retryablehttp.
func newRetryablehttp(base http.RoundTripper) http.RoundTripper {
	client := retryablehttp.NewClient()
	client.HTTPClient = &http.Client{Transport: base}
	client.Logger = nil
	client.RetryMax, client.RetryWaitMin, client.RetryWaitMax = attempts-1, firstWait, longestWait
	client.ErrorHandler = retryablehttp.PassthroughErrorHandler
	return withGobreaker(withTimeout(&retryablehttp.RoundTripper{Client: client}, totalTimeout), openFor)
}

func withGobreaker(next http.RoundTripper, openFor time.Duration) http.RoundTripper {
	breaker := newGobreaker[*http.Response](openFor)
	return testkit.Func(func(req *http.Request) (*http.Response, error) {
		resp, err := breaker.Execute(func() (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if err == nil && resp.StatusCode >= http.StatusInternalServerError {
				err = errServer
			}
			return resp, err
		})
		if resp != nil {
			return resp, nil
		}
		return nil, err
	})
}

func withTimeout(next http.RoundTripper, d time.Duration) http.RoundTripper {
	return testkit.Func(func(req *http.Request) (*http.Response, error) {
		ctx, cancel := context.WithTimeout(req.Context(), d)
		resp, err := next.RoundTrip(req.WithContext(ctx))
		if err != nil {
			cancel()
			return nil, err
		}
		resp.Body = &cancelOnClose{resp.Body, cancel}
		return resp, nil
	})
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b *cancelOnClose) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

func isServerFault(resp *http.Response, err error) bool {
	return err != nil || resp.StatusCode >= http.StatusInternalServerError
}

// newFailsafe stacks failsafe-go's breaker, timeout and HTTP retry policy. Its
// breaker takes one rule, so it gets the one that reacts soonest: half of the last 20.
func newFailsafe(base http.RoundTripper) http.RoundTripper {
	breaker := circuitbreaker.NewBuilder[*http.Response]().
		HandleIf(isServerFault).WithFailureThresholdRatio(10, 20).WithDelay(openFor).Build()
	retry := failsafehttp.NewRetryPolicyBuilder().
		WithMaxAttempts(attempts).WithBackoff(firstWait, longestWait).WithJitterFactor(0.25).ReturnLastFailure().Build()
	return failsafehttp.NewRoundTripper(base, breaker, timeout.New[*http.Response](totalTimeout), retry)
}
