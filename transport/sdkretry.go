package transport

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
)

// An SDK whose own retries were left on would repeat a write that the kit was careful not to. Some
// SDKs' retries can be told from new requests, and those are refused.

const (
	// retryCountHeader numbers the retries of the SDKs that Stainless makes, such as OpenAI's and
	// Anthropic's. They obey shouldRetryHeader in a response.
	retryCountHeader, shouldRetryHeader = "X-Stainless-Retry-Count", "X-Should-Retry"
	// sdkPause is longer than any of these SDKs waits before a retry, unless the vendor asks it to.
	sdkPause = 2 * time.Minute
)

// resendingAgents begin the User-Agent of SDKs that make a new http.Request for each call, and
// send that same one again. Speakeasy makes OpenRouter's.
var resendingAgents = []string{"speakeasy-sdk/go ", "Stripe/v1 GoBindings/"}

// inDoubt holds, by sdkRequest, a pointer to the error of each such write that failed lately
// and may have taken effect.
var inDoubt sync.Map

// An sdkRequest is the same for a request and for its SDK's retries of it.
type sdkRequest struct {
	guard      *circuit.Guard
	digest     [sha256.Size]byte // of the body, if the retries are numbered
	target     string
	credential uint64
	header     any // its identity, if they are not
}

func retryCount(req *http.Request) string { return req.Header.Get(retryCountHeader) }

// showsItsRetries reports whether req comes from one of those SDKs.
func showsItsRetries(req *http.Request) bool {
	agent := req.UserAgent()
	return retryCount(req) != "" || slices.ContainsFunc(resendingAgents, func(prefix string) bool { return strings.HasPrefix(agent, prefix) })
}

func (x *exchange) sdkRequest() sdkRequest {
	if retryCount(x.req) == "" {
		return sdkRequest{guard: x.layer.guard, header: identityOf(x.req.Header)}
	}
	return sdkRequest{
		guard: x.layer.guard, digest: sha256.Sum256(x.upload.bytes()), target: x.method() + " " + x.req.URL.String(), credential: credentialOf(x.req),
	}
}

// refuseSDKRetry returns an error if x is an SDK's retry of a write that may have taken effect.
func (x *exchange) refuseSDKRetry() error {
	if retryCount(x.req) == "0" {
		return nil
	}
	key := x.sdkRequest()
	found, _ := inDoubt.Load(key)
	cause, ok := found.(*error)
	if !ok {
		return nil
	}
	key.remember(*cause, 0)
	// Wrapped, it has no Timeout method. That is what ends the retries of Speakeasy's SDKs.
	return call.MarkSent(fmt.Errorf("holdfast: the SDK's retry was not sent, as the request may have taken effect: %w", *cause))
}

// expectSDKRetry takes the result of a call that the kit was free to retry. It tells the SDK
// not to, or else readies refuseSDKRetry.
func (x *exchange) expectSDKRetry(said call.Repeat, r *call.Result, resp *http.Response, err error) {
	numbered := retryCount(x.req) != ""
	failed := err == nil && (resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusRequestTimeout)
	if numbered && (failed || (err == nil && resp.StatusCode == http.StatusTooManyRequests)) {
		setHeader(resp, shouldRetryHeader, "false")
	}
	switch {
	case r.NoEffect || x.root.callRules().mayRepeat(x.req, said):
	case err != nil:
		x.sdkRequest().remember(err, 0)
	case failed:
		x.sdkRequest().remember(&StatusError{StatusCode: resp.StatusCode}, r.After)
	case answerOf(r).broke != nil:
		x.sdkRequest().remember(answerOf(r).broke, 0)
	case !r.Stream:
		r.OnEnd(func(final *call.Result) {
			if final.Err != nil {
				x.sdkRequest().remember(final.Err, 0)
			}
		})
	}
}

// remember has the retries of k refused. after is any wait that the vendor asked for.
func (k sdkRequest) remember(cause error, after time.Duration) {
	inDoubt.Store(k, &cause)
	time.AfterFunc(min(after, time.Hour)+sdkPause, func() { inDoubt.CompareAndDelete(k, &cause) })
}
