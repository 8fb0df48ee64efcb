package otelx_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func TestEachAttemptHasItsOwnSpanAndTraceparent(t *testing.T) {
	overSockets(t, func(r *recorder, serve func(http.HandlerFunc) wire) {
		seen := make(chan []string, 3)
		w := serve(func(w http.ResponseWriter, req *http.Request) {
			if seen <- req.Header.Values("Traceparent"); len(seen) < 3 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		cfg := rig.NoHold(presets.Default("api"))
		cfg.Retry.Base = time.Millisecond
		ctx, parent := r.parent()
		// Like Twilio's SDK, this request has no context of its own.
		req := testkit.Request(context.Background(), r, http.MethodGet, w.url+"/things?page=2", nil)
		req.Header["traceparent"] = []string{"stale"}
		testkit.Open(r, r.transport(cfg, w.base).ClientFor(ctx), req).Body.Close()

		u, _ := url.Parse(w.url)
		ids := map[trace.SpanID]bool{}
		for i, span := range r.spans(3) {
			id := span.SpanContext().SpanID()
			ids[id] = true
			want := fmt.Sprintf("00-%s-%s-%s", parent.TraceID(), id, parent.TraceFlags())
			if got := <-seen; len(got) != 1 || got[0] != want {
				r.Errorf("attempt %d sent traceparent %q, want %q", i, got, want)
			}
			if span.Name() != "GET" || span.SpanKind() != trace.SpanKindClient || span.Parent().SpanID() != parent.SpanID() {
				r.Errorf("span %q of kind %v under %v", span.Name(), span.SpanKind(), span.Parent().SpanID())
			}
			r.check(span, attrs{
				"http.request.method": "GET", "server.address": u.Hostname(), "server.port": u.Port(),
				"url.full": w.url + "/REDACTED?page=REDACTED", "network.protocol.version": w.version,
				"holdfast.name": "api", "holdfast.circuit": u.Host,
				"http.request.resend_count": []string{"", "1", "2"}[i],
				"http.response.status_code": []string{"503", "503", "200"}[i],
				"error.type":                []string{"503", "503", ""}[i],
			})
		}
		if len(ids) != 3 {
			r.Errorf("%d different spans, want 3", len(ids))
		}
		r.expect(2, duration, "error.type=503", "http.response.status_code=503", "server.port="+u.Port())
		r.expect(1, duration, "error.type=", "http.response.status_code=200", "network.protocol.version="+w.version)
	})
}

func TestNoSecretIsRecorded(t *testing.T) {
	const phone = "15550001111"
	overSockets(t, func(r *recorder, serve func(http.HandlerFunc) wire) {
		var sent atomic.Int64
		w := serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Set-Cookie", "MARKER")
			http.Error(w, "MARKER", http.StatusInternalServerError)
		})
		// Every other attempt fails with an error that quotes the whole request.
		base := holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
			if sent.Add(1)%2 == 0 {
				return nil, fmt.Errorf("%s %v", req.URL, req.Header)
			}
			return w.base.RoundTrip(req)
		})
		cfg := rig.NoHold(presets.Twilio())
		cfg.Retry = policy.Retry{ReportGiveUp: true}
		target := strings.Replace(w.url, "//", "//MARKER:MARKER@", 1) + "/v2/PhoneNumbers/+" + phone + "?Name=MARKER&MARKER#MARKER"
		send := func(client *http.Client) {
			req := testkit.Request(r.Context(), r, http.MethodGet, target, nil)
			req.Header.Set("Authorization", "Bearer MARKER")
			if resp, err := client.Do(req); err == nil {
				resp.Body.Close()
			}
		}
		tr := r.transport(cfg, base)
		for range 6 { // the last is refused
			send(tr.Client())
		}
		for range 2 {
			send(r.alone(&cfg.Rules, base))
		}
		_, _ = policy.Do(r.Context(), r.guard(cfg.Policy), func(context.Context) (int, error) { return 0, errors.New("MARKER") })

		r.check(r.spans(9)[0], attrs{"url.full": w.url + "/v2/PhoneNumbers/REDACTED?Name=REDACTED&REDACTED"})
		if all := r.everything(); strings.Contains(all, "MARKER") || strings.Contains(all, phone) {
			r.Errorf("a secret is in:\n%s", all)
		}
	})
}

// bothWays runs test on the whole stack and on the layer alone.
func bothWays(t *testing.T, handler http.HandlerFunc, test func(r *recorder, client *http.Client, url string)) {
	for _, way := range []string{"stack", "alone"} {
		t.Run(way, func(t *testing.T) {
			overSockets(t, func(r *recorder, serve func(http.HandlerFunc) wire) {
				w := serve(handler)
				client := r.alone(nil, w.base)
				if way == "stack" {
					client = r.transport(rig.NoHold(presets.Default("api")), w.base).Client()
				}
				test(r, client, w.url)
			})
		})
	}
}

func stall(w http.ResponseWriter, req *http.Request) {
	w.(http.Flusher).Flush()
	<-req.Context().Done()
}

func TestEachSpanEndsOnce(t *testing.T) {
	leave := func(io.ReadCloser, context.CancelFunc) {}
	read := func(body io.ReadCloser, _ context.CancelFunc) { _, _ = io.Copy(io.Discard, body) }
	answer := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "answer", status) }
	}
	for name, test := range map[string]struct {
		handler   http.HandlerFunc
		use       func(io.ReadCloser, context.CancelFunc)
		atHeaders bool
		errorType string
	}{
		"read but not closed": {handler: answer(200), use: read},
		"closed unread":       {handler: stall, use: func(body io.ReadCloser, _ context.CancelFunc) { body.Close() }},
		"cancelled unread":    {handler: stall, use: func(_ io.ReadCloser, cancel context.CancelFunc) { cancel() }},
		"cancelled in a read": {handler: stall, use: func(body io.ReadCloser, cancel context.CancelFunc) {
			go cancel()
			read(body, nil)
		}},
		"a 204 left alone": {handler: answer(204), use: leave, atHeaders: true},
		"a 404 left alone": {handler: answer(404), use: leave, atHeaders: true, errorType: "404"},
		"a long 404 left alone": {use: leave, atHeaders: true, errorType: "404", handler: func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, strings.Repeat("x", 300<<10), http.StatusNotFound)
		}},
		"cut short": {use: read, errorType: "connection_lost", handler: func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, test.handler, func(r *recorder, client *http.Client, url string) {
				ctx, cancel := context.WithCancel(r.Context())
				defer cancel()
				resp := testkit.Open(r, client, testkit.Request(ctx, r, http.MethodGet, url, nil))
				if ended := len(r.spanLog.Ended()) == 1; ended != test.atHeaders {
					r.Errorf("ended at the headers: %v", ended)
				}
				test.use(resp.Body, cancel)
				r.check(r.spans(1)[0], attrs{"error.type": test.errorType, "http.response.status_code": strconv.Itoa(resp.StatusCode)})
				resp.Body.Close()
				cancel()
				r.spans(1)
				r.expect(1, duration, "error.type="+test.errorType)
			})
		})
	}
}

func TestRedirectsCountAsResends(t *testing.T) {
	redirect := func(w http.ResponseWriter, req *http.Request) {
		if len(req.URL.Path) < 3 {
			http.Redirect(w, req, req.URL.Path+"x", http.StatusFound)
		}
	}
	bothWays(t, redirect, func(r *recorder, client *http.Client, url string) {
		if err := testkit.Get(r.Context(), client, url); err != nil {
			r.Fatal(err)
		}
		for i, span := range r.spans(3) {
			r.check(span, attrs{"http.request.resend_count": []string{"", "1", "2"}[i], "holdfast.wait": "", "error.type": ""})
		}
	})
}

func TestErrorTypesOfRealFailures(t *testing.T) {
	overSockets(t, func(r *recorder, serve func(http.HandlerFunc) wire) {
		w := serve(func(http.ResponseWriter, *http.Request) {})
		_ = testkit.Get(r.Context(), r.alone(nil, new(http.Transport)), w.url)
		req := testkit.Request(r.Context(), r, http.MethodGet, w.url, nil)
		req.Header.Set("Name", "bad\nvalue")
		_, _ = r.alone(nil, w.base).Do(req)
		for i, span := range r.spans(2) {
			r.check(span, attrs{"error.type": []string{"tls", "invalid_request"}[i], "http.response.status_code": ""})
		}
	})
}
