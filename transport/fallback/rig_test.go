package fallback_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

const thing = "https://first.test/thing"

// A rig is a transport that neither retries nor opens, in front of a vendor that
// the test can swap.
type rig struct {
	*transport.Transport
	t      *testing.T
	vendor http.RoundTripper
}

func plain() transport.Config {
	return transport.Config{Policy: policy.Policy{Name: "first", Timeout: policy.Timeout{Total: time.Minute}}}
}

func newRig(t *testing.T, cfg transport.Config, opts ...transport.Option) *rig {
	t.Helper()
	r := &rig{t: t, vendor: replies(503, "down")}
	var err error
	r.Transport, err = transport.New(cfg, append(opts, transport.WithBase(swapped{r}), policy.WithLogger(testkit.Quiet))...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

type swapped struct{ rig *rig }

func (s swapped) RoundTrip(req *http.Request) (*http.Response, error) {
	return s.rig.vendor.RoundTrip(req)
}

func replies(status int, body string, header ...string) testkit.Base {
	return func(*http.Request, []byte) (*http.Response, error) {
		return testkit.Reply(status, body, header...), nil
	}
}

func fails(err error) testkit.Base {
	return func(*http.Request, []byte) (*http.Response, error) { return nil, err }
}

// A call describes a request. The zero value is a GET of thing.
type call struct {
	ctx               context.Context
	method, url, host string
	body              string // sent without GetBody
	header            http.Header
}

func (r *rig) open(c call) (*http.Response, error) {
	if c.ctx == nil {
		c.ctx = r.t.Context()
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
func (r *rig) do(c call) (string, http.Header, error) {
	resp, err := r.open(c)
	if err != nil {
		return "", nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(body)), resp.Header, err
}

func (r *rig) want(c call, want string) http.Header {
	r.t.Helper()
	got, header, err := r.do(c)
	if got != want || err != nil {
		r.t.Errorf("%s %s %v gave %.60q, %v; want %.60q", c.method, c.url, c.header, got, err, want)
	}
	return header
}

func TestFixed(t *testing.T) {
	header := http.Header{"Content-Type": {"text/plain"}}
	r := newRig(t, plain(), fallback.Fixed(200, header, "spare"))
	header.Set("Content-Type", "changed")
	for range 2 {
		got := r.want(call{}, "200 spare")
		if got.Get("Content-Type") != "text/plain" || got.Get(transport.FallbackHeader) != "true" {
			t.Errorf("the header is %v", got)
		}
		got["Content-Type"][0] = "changed"
	}
	r.want(call{method: http.MethodHead}, "200 ")
	r.vendor = replies(404, "none")
	r.want(call{}, "404 none")
}

func TestMistakesFailNew(t *testing.T) {
	second := replies(200, "")
	for want, opt := range map[string]transport.Option{
		"status from 200": fallback.Fixed(0, nil, ""),
		"Transport":       fallback.Failover(fallback.Secondary{URL: thing}),
		"must be like":    fallback.Failover(fallback.Secondary{Transport: second, URL: "second.test/SECRET"}),
		"URL must be":     fallback.Failover(fallback.Secondary{Transport: second, URL: "https://a b/SECRET"}),
		"userinfo":        fallback.Failover(fallback.Secondary{Transport: second, URL: "https://SECRET@second.test"}),
		"MaxAge":          fallback.LastGood(fallback.Cache{MaxAge: 60}),
		"MaxBytes":        fallback.LastGood(fallback.Cache{MaxAge: time.Hour, MaxBytes: -1}),
		"IgnoreHeaders":   fallback.LastGood(fallback.Cache{MaxAge: time.Hour, IgnoreHeaders: []string{"cookie"}}),
	} {
		_, err := transport.New(presets.Default("x"), opt)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
