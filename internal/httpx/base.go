package httpx

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// DefaultBase returns the base of a stack that was given none. It is shared, as
// http.DefaultTransport is, so that a dropped transport leaves no pool behind.
var DefaultBase = sync.OnceValue(func() *http.Transport { return baseLike(http.DefaultTransport) })

// baseLike copies the settings of standard, unless an agent or a mock has taken its place.
func baseLike(standard http.RoundTripper) *http.Transport {
	base := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSHandshakeTimeout:   10 * time.Second,
		ExpectContinueTimeout: time.Second,
		ForceAttemptHTTP2:     true,
	}
	if standard, ok := standard.(*http.Transport); ok && standard != nil {
		base = standard.Clone()
	}
	base.MaxIdleConns, base.MaxIdleConnsPerHost = 1024, 256
	base.IdleConnTimeout = 90 * time.Second
	// Without pings, every call would go on using a connection that has gone silent.
	base.HTTP2 = &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second}
	if base.OnProxyConnectResponse == nil {
		base.OnProxyConnectResponse = nameProxyRefusal
	}
	return base
}

// nameProxyRefusal gives a 403 or 407 its standard reason phrase, whatever the proxy wrote.
func nameProxyRefusal(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
	if err := errors.New(http.StatusText(resp.StatusCode)); ProxyRefused(err) {
		return fmt.Errorf("the proxy refused to connect: %w", err)
	}
	return nil
}
