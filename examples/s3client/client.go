// Package s3client puts a transport under the clients of aws-sdk-go-v2, for S3 and other services.
package s3client

import (
	"bytes"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// Config leaves the retries to the SDK, which alone can rewind a file, sign afresh and correct
// its clock. The transport bounds each attempt, and holds it while S3 is down.
func Config() transport.Config {
	cfg := presets.Default("S3")
	cfg.Retry.Attempts = 1
	cfg.Breaker.FirstReset = time.Second
	cfg.Rules.NoRedirects, cfg.Rules.NoTraceHeaders = true, true
	cfg.Rules.Stream = func(*http.Response) bool { return true } // a download lasts while it flows
	cfg.Rules.Judge = judge
	return cfg
}

// SendOnceConfig is for a service without idempotency tokens, such as SES or SQS, where the SDK's
// retries could send a message twice. Give its client aws.NopRetryer{}. The transport then repeats
// a write only if it was throttled or never left.
func SendOnceConfig(service string) transport.Config {
	cfg := presets.Default(service)
	cfg.Rules.NoRedirects, cfg.Rules.NoTraceHeaders = true, true
	cfg.Rules.Judge = judge
	return cfg
}

// judge knows a throttle by its code, since the status may be 400, 403, 429 or 503.
func judge(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	code := errorCode(resp.Header, body)
	if _, throttled := retry.DefaultThrottleErrorCodes[code]; !throttled {
		return v
	}
	switch {
	case bytes.Contains(body, []byte("Daily message quota exceeded")): // SES has one code for its rate and its quota
		return transport.Verdict{Outcome: transport.AccountFailure}
	case resp.StatusCode >= http.StatusInternalServerError, code == "TransactionInProgressException":
		v.Outcome, v.Retry = transport.Throttled, transport.RetryIfRepeatable // some work may have been done
	default:
		v.Outcome, v.Retry = transport.Throttled, transport.RetryHarmless
	}
	return v
}

// codeInBody matches an error's code in XML or JSON, without its namespace.
var codeInBody = regexp.MustCompile(`(?:<Code>|"(?:__type|[Cc]ode)"\s*:\s*"(?:[^"#]*#)?)(\w+)`)

func errorCode(h http.Header, body []byte) string {
	if header := h.Get("X-Amzn-Errortype"); header != "" {
		name, _, _ := strings.Cut(header, ":")
		return name[strings.LastIndex(name, "#")+1:]
	}
	if found := codeInBody.FindSubmatch(body); found != nil {
		return string(found[1])
	}
	return ""
}

// NewClient returns a client that sends through t.
func NewClient(t *transport.Transport, account aws.Config) *s3.Client {
	return s3.NewFromConfig(account, func(o *s3.Options) { o.HTTPClient = HTTPClient(t) })
}

// HTTPClient returns the HTTP client for the options of any service.
func HTTPClient(t *transport.Transport) aws.HTTPClient { return oneTenant{t.Client()} }

// oneTenant tells the transport that all requests have one credential, though each has its own signature.
type oneTenant struct{ client *http.Client }

func (c oneTenant) Do(req *http.Request) (*http.Response, error) {
	return c.client.Do(req.WithContext(policy.ContextWithTenant(req.Context(), "aws"))) //nolint:gosec // the SDK chose the address
}
