package transport

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

// askRetryHooks lets the functions written for go-retryablehttp say whether a retry is wanted, and when.
func (a *attempt) askRetryHooks(r *call.Result) {
	c, rules := &a.Call, a.rules
	if !c.BelowRetry() {
		return
	}
	if rules.CheckRetry != nil {
		// Its context is the call's, since the attempt's own timeout may be what has ended it.
		r.Transient, _ = rules.CheckRetry(a.x.root.req.Context(), a.preview(), a.clientError(r.Err))
		r.Outage = r.Transient && (r.Fault == call.Throttled || r.Fault > call.Account) && (r.Err == nil || r.Fault > call.Vendor)
	}
	if rules.Backoff != nil && r.Transient && !r.FreeRetry && (c.Repeatable() || r.NoEffect || r.Harmless) {
		retry := &c.Settings.Retry
		r.Wait, r.HasWait = rules.Backoff(retry.Base, retry.Max, c.Resend(), a.preview()), true
	}
}

// clientError returns err, which may be nil, as http.Client would.
func (a *attempt) clientError(err error) error {
	if err == nil {
		return nil
	}
	req := a.x.req
	return &url.Error{Op: req.Method, URL: redact.URL(req.URL, a.rules.MaskPath), Err: err}
}

// preview returns a copy of the response whose body a hook can read without taking it
// from the caller. It has no trailers, which may yet be arriving.
func (a *attempt) preview() *http.Response {
	r := a.resp
	if r == nil {
		return nil
	}
	// Only a hook that reads the body makes the caller wait for it.
	body := httpx.NewLazyBody(context.Background(), func() (io.ReadCloser, error) {
		var head []byte
		if r.StatusCode != http.StatusSwitchingProtocols && !a.body.stream {
			head, _ = httpx.ReadAhead(a, r).Head()
		}
		return io.NopCloser(bytes.NewReader(head)), nil
	})
	return &http.Response{
		Status: r.Status, StatusCode: r.StatusCode, Proto: r.Proto, ProtoMajor: r.ProtoMajor, ProtoMinor: r.ProtoMinor,
		Header: r.Header, Body: body, ContentLength: r.ContentLength, TransferEncoding: r.TransferEncoding,
		Close: r.Close, Uncompressed: r.Uncompressed, Request: r.Request, TLS: r.TLS,
	}
}
