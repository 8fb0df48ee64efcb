package fallback_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

const thing = "https://first.test/thing"

// A caller sends the requests that a call describes. Its vendor is down at first.
type caller struct{ *rig.Rig }

func newCaller(t *testing.T, cfg transport.Config, opts ...transport.Option) *caller {
	t.Helper()
	return &caller{rig.New(t, cfg, holdfasttest.Answer(503, "down"), opts...)}
}

// plain is a policy that neither retries nor opens.
func plain() transport.Config {
	return transport.Config{Policy: policy.Policy{Name: "first", Timeout: policy.Timeout{Total: time.Minute}}}
}

// A call describes a request. The zero value is a GET of thing.
type call struct {
	ctx               context.Context
	method, url, host string
	body              string // sent without GetBody
	header            http.Header
}

func (r *caller) open(c call) (*http.Response, error) {
	if c.ctx == nil {
		c.ctx = r.T.Context()
	}
	if c.url == "" {
		c.url = thing
	}
	var body io.Reader
	if c.body != "" {
		body = io.MultiReader(strings.NewReader(c.body))
	}
	req, err := http.NewRequestWithContext(c.ctx, c.method, c.url, body)
	if err != nil {
		return nil, err
	}
	if req.Host = c.host; c.header != nil {
		req.Header = c.header
	}
	return r.Client().Do(req)
}

// do returns the status and body of the answer, or the error.
func (r *caller) do(c call) (string, http.Header, error) {
	resp, err := r.open(c)
	if err != nil {
		return "", nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(body)), resp.Header, err
}

func (r *caller) want(c call, want string) http.Header {
	r.T.Helper()
	got, header, err := r.do(c)
	if got != want || err != nil {
		r.T.Errorf("%s %s %v gave %.60q, %v; want %.60q", c.method, c.url, c.header, got, err, want)
	}
	return header
}
