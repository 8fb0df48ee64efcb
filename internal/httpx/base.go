package httpx

import (
	"net/http"
	"sync"
	"time"
)

// DefaultBase returns the base of a stack that was given none. It is shared, as
// http.DefaultTransport is, so that a dropped transport leaves no pool behind.
var DefaultBase = sync.OnceValue(func() *http.Transport {
	base := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}
	if standard, ok := http.DefaultTransport.(*http.Transport); ok {
		base = standard.Clone()
	}
	base.MaxIdleConns, base.MaxIdleConnsPerHost = 1024, 256
	base.IdleConnTimeout = 90 * time.Second
	// Without pings, every call would go on using a connection that has gone silent.
	base.HTTP2 = &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second}
	return base
})
