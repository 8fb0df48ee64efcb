package testkit

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"
)

// Request returns a new request, or ends the test.
func Request(ctx context.Context, t TB, method, url string, body io.Reader) *http.Request {
	t.Helper()
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	Must(t, err)
	return req
}

// Open returns a response whose body is neither read nor closed, or ends the test.
func Open(t TB, client *http.Client, req *http.Request) *http.Response {
	t.Helper()
	resp, err := client.Do(req) //nolint:gosec // the test chose the URL
	Must(t, err)
	return resp
}

// A Result is what a caller got. Resp is nil if the call failed before the headers.
type Result struct {
	Resp *http.Response
	Body string
	Err  error
	Took time.Duration
}

// Do sends a request and reads the whole answer.
func Do(client *http.Client, req *http.Request) Result {
	start := time.Now()
	resp, err := client.Do(req) //nolint:gosec // the test chose the URL
	if err != nil {
		return Result{Err: err, Took: time.Since(start)}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Result{resp, string(body), err, time.Since(start)}
}

// Fetch builds a request and sends it with Do. An empty body is none.
func Fetch(ctx context.Context, client *http.Client, method, url, body string) (status int, answer string, err error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	got := Do(client, req)
	if got.Resp == nil {
		return 0, "", got.Err
	}
	return got.Resp.StatusCode, got.Body, got.Err
}

// Get fetches a URL, for a test that cares only whether that works.
func Get(ctx context.Context, client *http.Client, url string) error {
	_, _, err := Fetch(ctx, client, http.MethodGet, url, "")
	return err
}
