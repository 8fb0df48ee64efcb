package transport

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/internal/stage"
)

// Sign returns the layer that calls sign just before each attempt is sent, to
// add credentials or a fresh signature. sign gets a copy of the request and may
// change its URL and headers; to see the body it must use GetBody, which is nil
// if there is no body or it is a stream. Neither the caller nor a trace sees the
// changes. An error from sign ends the call, unsent and with no blame on the
// vendor. One marked policy.Retryable is retried, whatever the request.
//
// A client that follows redirects calls sign for each, so check the host.
func Sign(sign func(*http.Request) error) Layer {
	return func(next http.RoundTripper) http.RoundTripper {
		if sign == nil {
			return Chain(next)
		}
		return &signLayer{Next: httpx.NewNext(next), sign: sign}
	}
}

type signLayer struct {
	httpx.Next
	sign func(*http.Request) error
}

func (l *signLayer) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	ctx := &httpx.Untraced{Context: req.Context()}
	signed := clone(ctx, req)
	if signed.GetBody == nil && httpx.HasBody(req) {
		signed.GetBody, _ = httpx.Snapshot(req.Body)
	}
	var err error
	httpx.BeforeSending(req, func() {
		stage.AttemptIn(ctx).RunHook(func() { err = l.sign(signed) })
	})
	ctx.End()
	if signed.Context() == ctx {
		*signed = *signed.WithContext(req.Context())
	}
	if err != nil {
		return nil, httpx.Refuse(req, httpx.Reject(err))
	}
	if req.GetBody == nil {
		signed.GetBody = nil // with it, net/http might resend
	}
	resp, err := sendAs(l.Next, req, signed)
	if err != nil && signed.URL != nil {
		err = hideChanges(err, req.URL, signed.URL)
	}
	return resp, err
}

// hideChanges takes what signing put in a URL out of the error of a base that quotes it.
func hideChanges(err error, before, after *url.URL) error {
	var secrets []string
	if after.Path != before.Path {
		secrets = append(secrets, after.EscapedPath(), after.Path)
	}
	if after.RawQuery != before.RawQuery {
		secrets = append(secrets, after.RawQuery)
		// The base may have encoded the rest of the query anew.
		for pair := range strings.SplitSeq(after.RawQuery, "&") {
			if !strings.Contains(before.RawQuery, pair) {
				secrets = append(secrets, pair)
			}
		}
	}
	text := err.Error()
	for _, secret := range slices.DeleteFunc(secrets, func(s string) bool { return len(s) < 2 }) {
		quoted := strconv.Quote(secret)
		text = strings.NewReplacer(secret, redact.Mask, quoted[1:len(quoted)-1], redact.Mask).Replace(text)
	}
	if text == err.Error() {
		return err
	}
	return redact.Error(text, err)
}
