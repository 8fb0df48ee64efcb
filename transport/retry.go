package transport

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/policy"
)

const defaultReplayBytes = 1 << 20

// Retry returns the layer that repeats failed attempts under g's policy. It
// repeats a request only if that cannot duplicate its effect: the request is
// repeatable, it never left, it got a 429, or rules.Judge says so. It also keeps
// net/http from resending the others. The caller gets the last attempt's result.
//
// rules may be nil, and must not change afterwards.
func Retry(g *policy.Guard, rules *Rules) Layer {
	return stageLayer(retryStage, g, rules.orStandard())
}

func (r *Rules) replayBytes() int64 { return max(cmp.Or(r.ReplayBytes, defaultReplayBytes), 0) }

// Rewind implements engine.Work.
func (x *exchange) Rewind(ctx context.Context) bool {
	if x.cancelledByChannel() || !x.upload.rewind(ctx) {
		return false
	}
	// A response that holds nothing is kept, in case the limits refuse the retry.
	if x.dropped = x.resp != nil && !httpx.Whole(x.resp); x.dropped {
		httpx.Discard(x.resp)
		x.resp = nil
	}
	return true
}

// adviseRetry sets v.Retry: a retry must be wanted, safe and possible.
// harmless says that the response itself shows a repeat to be safe.
func (x *exchange) adviseRetry(v *engine.Verdict, wanted, harmless bool) {
	if !x.stack.has(retryStage) {
		return
	}
	if x.rules.CheckRetry != nil {
		wanted, _ = x.rules.CheckRetry(&x.call, x.preview(), x.asClientError(v.Err)) // the caller gets the attempt's own result
	}
	safe := x.repeatable || v.NoEffect || (harmless && x.call.Overrides.Repeat != engine.RepeatUnsafe)
	v.Retry = wanted && safe && x.upload.replayable()
	if v.Retry && x.rules.Backoff != nil {
		retry := &x.call.Settings.Retry
		v.Wait, v.HasWait = x.rules.Backoff(retry.Base, retry.Max, x.attempts-1, x.preview()), true
	}
}

// asClientError returns err as http.Client would, which is how hooks written for
// go-retryablehttp expect it.
func (x *exchange) asClientError(err error) error {
	if err == nil {
		return nil
	}
	return &url.Error{Op: x.original.Method, URL: redact.URL(x.original.URL, x.rules.MaskPath), Err: err}
}

// preview returns a copy of the latest response whose body a hook can read
// without taking it from the caller. It has no trailers, which may yet be arriving.
func (x *exchange) preview() *http.Response {
	r := x.resp
	if r == nil {
		return nil
	}
	// Only a hook that reads the body makes the caller wait for it.
	body := httpx.NewLazyBody(context.Background(), func() (io.ReadCloser, error) {
		var head []byte
		if r.StatusCode != http.StatusSwitchingProtocols && (r.StatusCode >= http.StatusBadRequest || !httpx.IsStream(r)) {
			head, _ = httpx.ReadAhead(&x.call, r).Head()
		}
		return io.NopCloser(bytes.NewReader(head)), nil
	})
	return &http.Response{
		Status: r.Status, StatusCode: r.StatusCode, Proto: r.Proto, ProtoMajor: r.ProtoMajor, ProtoMinor: r.ProtoMinor,
		Header: r.Header, Body: body, ContentLength: r.ContentLength, TransferEncoding: r.TransferEncoding,
		Close: r.Close, Uncompressed: r.Uncompressed, Request: r.Request, TLS: r.TLS,
	}
}
