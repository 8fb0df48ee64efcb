package transport

import (
	"net/http"
	"strings"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

// Sign returns the layer that calls sign just before each attempt is sent, to
// add credentials or a fresh signature. sign gets a copy of the request and may
// change its URL and headers; to see the body it must use GetBody. Neither the
// caller nor a trace sees the changes. An error from sign ends the call, unsent.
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
	signed := clone(req)
	var err error
	if httpx.BeforeSending(req, func() { err = l.sign(signed) }); err != nil {
		return nil, httpx.Refuse(req, httpx.Reject(err))
	}
	resp, err := sendAs(l.Next, req, signed)
	if err != nil && signed.URL != nil && signed.URL.RawQuery != req.URL.RawQuery {
		err = hideQuery(err, signed.URL.RawQuery)
	}
	return resp, err
}

// hideQuery takes a signed query out of the error of a base that quotes its URL.
func hideQuery(err error, query string) error {
	if query == "" || !strings.Contains(err.Error(), query) {
		return err
	}
	return redact.Error(strings.ReplaceAll(err.Error(), query, redact.Mask), err)
}
