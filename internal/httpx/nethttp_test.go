package httpx

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
)

// These tests run net/http with none of the kit's layers.

func answer(_ int, _ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

func post(ctx context.Context, t *testing.T, url string) *http.Request {
	return testkit.Request(ctx, t, http.MethodPost, url, strings.NewReader("payload"))
}

func send(base http.RoundTripper, req *http.Request) error {
	resp, err := base.RoundTrip(req)
	Discard(resp)
	return err
}

func TestComplaintsAboutARequest(t *testing.T) {
	for name, test := range map[string]struct {
		spoil  func(*http.Request)
		only   conformance.Protocol
		unsent bool
	}{
		"header":     {spoil: func(r *http.Request) { r.Header.Set("A", "\n") }, unsent: true},
		"trailer":    {spoil: func(r *http.Request) { r.Trailer = http.Header{"A": {"\n"}} }, unsent: true},
		"method":     {spoil: func(r *http.Request) { r.Method = "A B" }, unsent: true},
		"scheme":     {spoil: func(r *http.Request) { r.URL.Scheme = "ftp" }, unsent: true},
		"no host":    {spoil: func(r *http.Request) { r.URL.Host = "" }, unsent: true},
		"query":      {spoil: func(r *http.Request) { r.URL.RawQuery = "\n" }, only: conformance.HTTP1, unsent: true},
		"no body":    {spoil: func(r *http.Request) { r.Body = nil }, only: conformance.HTTP1, unsent: true},
		"Host":       {spoil: func(r *http.Request) { r.Host = "a b" }, only: conformance.HTTP2, unsent: true},
		"path":       {spoil: func(r *http.Request) { r.URL.Opaque = "a" }, only: conformance.HTTP2, unsent: true},
		"Upgrade":    {spoil: func(r *http.Request) { r.Header.Set("Upgrade", "a") }, only: conformance.HTTP2, unsent: true},
		"Connection": {spoil: func(r *http.Request) { r.Header.Set("Connection", "a") }, only: conformance.HTTP2, unsent: true},
		"encoding":   {spoil: func(r *http.Request) { r.Header.Set("Transfer-Encoding", "a") }, only: conformance.HTTP2, unsent: true},
		"long body":  {spoil: func(r *http.Request) { r.ContentLength = 1 }},
	} {
		conformance.EachProtocol(t, func(t *testing.T, p conformance.Protocol) {
			if test.only != "" && test.only != p {
				return
			}
			server := conformance.Serve(t, p, func(_ int, _ http.ResponseWriter, r *http.Request) { conformance.Stall(r) })
			req := post(t.Context(), t, server.URL)
			test.spoil(req)
			err := send(server.Base, req)
			if blames, unsent := blamesRequest(err); !blames || unsent != test.unsent {
				t.Errorf("%s: blames %t, unsent %t: %v", name, blames, unsent, err)
			}
		})
	}
}

func TestWithoutGetBodyHTTP2NamesWhyItWouldResend(t *testing.T) {
	for fate, unread := range map[conformance.Fate]bool{conformance.GoneAway: true, conformance.Refused: true, conformance.ProtocolError: false} {
		server := conformance.ServeFrames(t, fate)
		req := post(t.Context(), t, server.URL)
		req.GetBody = nil
		err := send(server.Base, req)
		if _, named := notResent(err); !named || TurnedAway(err) != unread {
			t.Errorf("fate %d: %v", fate, err)
		}
	}
}

func TestAResendAfterAResetTakesAnotherConnectionAndCanBeStoppedThere(t *testing.T) {
	server := conformance.ServeFrames(t, conformance.ProtocolError)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var conns []httptrace.GotConnInfo
	started := 0
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) {
			if conns = append(conns, info); len(conns) == 2 {
				cancel()
			}
		},
		WroteHeaderField: func(name string, _ []string) {
			if startsHTTP2Request(name) {
				started++
			}
		},
	})
	if err := send(server.Base, post(ctx, t, server.URL)); err == nil || len(conns) != 2 || conns[0].Conn == conns[1].Conn || started != 1 {
		t.Errorf("%d connections, %d requests, error %v", len(conns), started, err)
	}
}

func TestErrorOfAConnectionClosedWhileIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := conformance.ServeInMemory(t, conformance.HTTP1, func(_ int, w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
			time.Sleep(time.Second)
		})
		req := testkit.Request(t.Context(), t, http.MethodPost, server.URL, nil)
		testkit.Must(t, send(server.Base, req))
		slow := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { time.Sleep(2 * time.Second) }}
		if err := send(server.Base, req.WithContext(httptrace.WithClientTrace(t.Context(), slow))); err == nil || !closedWhileIdle(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestErrorOfTLSToAPlainServer(t *testing.T) {
	server := conformance.Serve(t, conformance.HTTP1, answer)
	req := post(t.Context(), t, strings.Replace(server.URL, "http", "https", 1))
	if err := send(server.Base, req); !isSchemeMismatch(err) {
		t.Errorf("got %v", err)
	}
	if err := testkit.Do(&http.Client{Transport: server.Base}, req).Err; !errors.Is(err, http.ErrSchemeMismatch) {
		t.Errorf("the client gave %v", err)
	}
}

func TestErrorOfAProxyThatRefuses(t *testing.T) {
	for line, want := range map[string]struct{ plain, ours bool }{
		"403 Forbidden":                     {true, true},
		"407 Proxy Authentication Required": {true, true},
		"403 Blocked by policy":             {false, true},
		"502 Bad Gateway":                   {},
	} {
		proxy := conformance.Serve(t, conformance.HTTP1, func(_ int, w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 "+line+"\r\n\r\n")
		})
		address, _ := url.Parse(proxy.URL)
		plain := &http.Transport{Proxy: http.ProxyURL(address)}
		testkit.Equal(t, line, ProxyRefused(send(plain, post(t.Context(), t, "https://vendor.test"))), want.plain)
		testkit.Equal(t, line+", default base", ProxyRefused(send(baseLike(plain), post(t.Context(), t, "https://vendor.test"))), want.ours)
	}
}

func TestAnHTTP2StreamThatEndsWithItsHeaders(t *testing.T) {
	server := conformance.Serve(t, conformance.HTTP2, func(n int, w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Length", "0"); n > 1 {
			conformance.Flush(w, "")
			conformance.Stall(r)
		}
	})
	for _, want := range []bool{true, false} {
		resp, err := server.Base.RoundTrip(post(t.Context(), t, server.URL))
		testkit.Must(t, err)
		testkit.Equal(t, "ended", streamEnded(resp), want)
		Discard(resp)
	}
}

func TestForbidReplayStopsTheResendOnABrokenConnection(t *testing.T) {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		for forbid, want := range map[bool]int64{false: 3, true: 2} {
			server := conformance.Serve(t, conformance.HTTP1, func(n int, _ http.ResponseWriter, _ *http.Request) {
				if n == 2 {
					conformance.Cut()
				}
			})
			req := testkit.Request(t.Context(), t, method, server.URL, nil)
			req.Header.Set(KeyHeader, "key")
			if testkit.Must(t, send(server.Base, req)); forbid {
				req = req.Clone(t.Context())
				ForbidReplay(req)
			}
			_ = send(server.Base, req)
			testkit.Equal(t, method, server.Requests.Load(), want)
		}
	}
}

func TestARetiredConnectionIsNotUsedAgain(t *testing.T) {
	conformance.EachProtocol(t, func(t *testing.T, p conformance.Protocol) {
		server := conformance.Serve(t, p, answer)
		for i, want := range []int64{1, 1, 2} {
			req := post(t.Context(), t, server.URL)
			if i == 1 {
				retireConnection(req)
			}
			testkit.Must(t, send(server.Base, req))
			testkit.Equal(t, "connections", server.Connections.Load(), want)
		}
	})
}

func TestTheDefaultBaseHasTimeoutsWhenAnAgentWrapsTheStandardOne(t *testing.T) {
	base := baseLike(testkit.Func(http.DefaultTransport.RoundTrip))
	server := conformance.Serve(t, conformance.HTTP1, answer)
	base.Proxy = nil
	defer base.CloseIdleConnections()
	testkit.Must(t, send(base, post(t.Context(), t, server.URL)))
	if base.DialContext == nil || base.TLSHandshakeTimeout == 0 || base.IdleConnTimeout == 0 || !base.ForceAttemptHTTP2 {
		t.Errorf("%+v", base)
	}
}
