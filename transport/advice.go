package transport

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

// adviseRetry says in the verdict whether a retry could help, and whether one is safe
// and possible. harmless says that the response itself shows a repeat to be safe.
func (a *attempt) adviseRetry(transient, harmless bool) {
	x, v := a.x, &a.verdict
	if !x.call.Judges() {
		return
	}
	if x.rules.CheckRetry != nil {
		transient, _ = x.rules.CheckRetry(a.Within(&x.call), a.preview(), a.clientError()) // the caller gets the attempt's own result
	}
	if v.Transient = transient; !transient {
		return
	}
	safe := x.repeatable || v.NoEffect || (harmless && x.call.Repeat() != engine.RepeatUnsafe)
	v.BodyGone = safe && !x.upload.replayable()
	if v.Repeatable = safe && !v.BodyGone; v.Repeatable && x.rules.Backoff != nil {
		retry := &x.call.Settings.Retry
		v.Wait, v.HasWait = x.rules.Backoff(retry.Base, retry.Max, a.Resend, a.preview()), true
	}
}

// clientError returns the attempt's error as http.Client would, which is how hooks
// written for go-retryablehttp expect it.
func (a *attempt) clientError() error {
	if a.verdict.Err == nil {
		return nil
	}
	req := a.x.original
	return &url.Error{Op: req.Method, URL: redact.URL(req.URL, a.x.rules.MaskPath), Err: a.verdict.Err}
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
		if r.StatusCode != http.StatusSwitchingProtocols && (r.StatusCode >= http.StatusBadRequest || !a.judgement.stream) {
			head, _ = httpx.ReadAhead(&a.x.call, r).Head()
		}
		return io.NopCloser(bytes.NewReader(head)), nil
	})
	return &http.Response{
		Status: r.Status, StatusCode: r.StatusCode, Proto: r.Proto, ProtoMajor: r.ProtoMajor, ProtoMinor: r.ProtoMinor,
		Header: r.Header, Body: body, ContentLength: r.ContentLength, TransferEncoding: r.TransferEncoding,
		Close: r.Close, Uncompressed: r.Uncompressed, Request: r.Request, TLS: r.TLS,
	}
}
