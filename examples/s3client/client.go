// Package s3client puts a transport under the S3 client of aws-sdk-go-v2.
package s3client

import (
	"bytes"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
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
	cfg.Rules.Judge = func(_ *http.Response, body []byte, v transport.Verdict) transport.Verdict {
		if bytes.Contains(body, []byte("<Code>SlowDown</Code>")) {
			v.Outcome = transport.Throttled
		}
		return v
	}
	return cfg
}

// NewClient returns a client that sends through t.
func NewClient(t *transport.Transport, account aws.Config) *s3.Client {
	return s3.NewFromConfig(account, func(o *s3.Options) { o.HTTPClient = oneTenant{t.Client()} })
}

// oneTenant tells the transport that all requests have one credential, though each has its own signature.
type oneTenant struct{ client *http.Client }

func (c oneTenant) Do(req *http.Request) (*http.Response, error) {
	return c.client.Do(req.WithContext(policy.ContextWithTenant(req.Context(), "aws"))) //nolint:gosec // the SDK chose the address
}
