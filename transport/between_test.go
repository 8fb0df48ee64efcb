package transport_test

// These tests have a user's layer that does more than pass a request on.

import (
	"compress/zlib"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// The places in rig.Layers.
const aboveBreaker, aboveTimeout, aboveRetry, aboveLimit = 1, 2, 4, 5

type layerFunc func(req *http.Request, next http.RoundTripper) (*http.Response, error)

func (f layerFunc) layer(next http.RoundTripper) http.RoundTripper {
	return testkit.Func(func(req *http.Request) (*http.Response, error) { return f(req, next) })
}

// at returns a client with all the kit's layers, and f in the given place.
func (f layerFunc) at(t *testing.T, place int, cfg transport.Config, vendor http.RoundTripper) *http.Client {
	all := slices.Insert(rig.Layers(rig.Guard(t, cfg.Policy), &cfg.Rules), place, f.layer)
	return &http.Client{Transport: transport.Chain(vendor, all...)}
}

func overriding(edit func(context.Context) context.Context) layerFunc {
	return func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		return next.RoundTrip(req.WithContext(edit(req.Context())))
	}
}

func TestALayersOverridesReachTheLayersBelow(t *testing.T) {
	for _, place := range []int{aboveBreaker, aboveTimeout, aboveRetry} {
		synctest.Test(t, func(t *testing.T) {
			vendor := testkit.InTurn(holdfasttest.Status(500))
			once := overriding(func(ctx context.Context) context.Context { return transport.ContextWithRepeat(ctx, false) })
			_, _, _ = testkit.Fetch(t.Context(), once.at(t, place, presets.Default("api"), vendor), http.MethodPut, rig.URL, "value")
			testkit.Equal(t, "requests", vendor.Requests(), 1)
		})
	}
	for _, place := range []int{aboveBreaker, aboveTimeout} {
		synctest.Test(t, func(t *testing.T) {
			patient := overriding(func(ctx context.Context) context.Context { return policy.ContextWithTimeout(ctx, time.Minute) })
			testkit.Must(t, testkit.Get(t.Context(), patient.at(t, place, presets.Default("api"), healthy.After(45*time.Second)), rig.URL))
		})
	}
}

func TestALayersOwnWriteIsNotSafeToRepeatBecauseTheCallersIs(t *testing.T) {
	auditing := layerFunc(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		_, _, _ = testkit.Fetch(req.Context(), &http.Client{Transport: next}, http.MethodPost, "https://vendor.test/bad/audit", "entry")
		return next.RoundTrip(req)
	})
	for _, place := range []int{aboveTimeout, aboveRetry} {
		synctest.Test(t, func(t *testing.T) {
			vendor := testkit.InTurn(badOnes(holdfasttest.Status(500)))
			client := auditing.at(t, place, presets.Default("api"), vendor)
			_, _, err := testkit.Fetch(transport.ContextWithRepeat(t.Context(), true), client, http.MethodPost, rig.URL, "query")
			testkit.Must(t, err)
			testkit.Equal(t, "requests", vendor.Requests(), 2)
		})
	}
}

func TestARefusedRetryLeavesALongAnswerWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, long := presets.Default("api"), strings.Repeat("x", 300<<10)
		cfg.Limit = policy.Limit{Rate: 1, Per: time.Hour}
		client := overriding(func(ctx context.Context) context.Context { return ctx }).at(t, aboveLimit, cfg, holdfasttest.Answer(503, long))
		if status, body, err := testkit.Fetch(t.Context(), client, http.MethodGet, rig.URL, ""); status != 503 || body != long {
			t.Errorf("got %d, %d bytes and %v", status, len(body), err)
		}
	})
}

// The layer sends a write, and then asks for its result by a request that is refused.
func TestARefusalAfterAWriteDoesNotSayThatNothingWasSent(t *testing.T) {
	var writes atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		writes.Add(1)
		if req.URL.Path == "/v2/lost" {
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	cfg := rig.NoHold(presets.Default("api"))
	cfg.Retry.Base = time.Millisecond
	for name, base := range map[string]http.RoundTripper{"net/http": server.Client().Transport, "another transport": rig.Transport(t, cfg)} {
		for _, path := range []string{"/answered", "/lost"} {
			writes.Store(0)
			results := rig.Transport(t, cfg, transport.WithBase(holdfasttest.Refused))
			polling := layerFunc(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
				if resp, err := underV2(req, next); err == nil {
					resp.Body.Close()
				}
				return results.RoundTrip(testkit.Request(req.Context(), t, http.MethodGet, rig.URL, nil))
			})
			client := rig.Transport(t, cfg, transport.WithBase(base), transport.WithAttemptLayer(polling.layer)).Client()
			_, _, err := testkit.Fetch(t.Context(), client, http.MethodPost, server.URL+path, "order")
			if writes.Load() != 1 || policy.NotSent(err) {
				t.Errorf("%s through %s: %d writes, and NotSent is %t for %v", path, name, writes.Load(), policy.NotSent(err), err)
			}
		}
	}
}

func underV2(req *http.Request, next http.RoundTripper) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Path = "/v2" + req.URL.Path
	return next.RoundTrip(req)
}

func TestARequestStaysSafeToRepeatUnderAnotherPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := layerFunc(underV2).at(t, aboveRetry, presets.Default("api"), testkit.InTurn(unavailable, healthy))
		status, _, _ := testkit.Fetch(transport.ContextWithRepeat(t.Context(), true), client, http.MethodPost, rig.URL, "query")
		testkit.Equal(t, "the status", status, 200)
	})
}

func TestALayersWriteToAnotherHostIsACallOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mux *transport.Mux
		auditing := layerFunc(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
			if req.URL.Host == "vendor.test" {
				// Nothing can listen on port 0, should the request pass the vendor by.
				_, _, _ = testkit.Fetch(req.Context(), mux.Client(), http.MethodPost, "http://127.0.0.1:0"+req.URL.Path, "bad entry")
			}
			return next.RoundTrip(req)
		})
		vendor := testkit.InTurn(badOnes(holdfasttest.Status(500)))
		mux, err := transport.NewMux(presets.Default("api"), transport.WithBase(vendor), transport.WithAttemptLayer(auditing.layer))
		testkit.Must(t, err)
		_, _, err = testkit.Fetch(transport.ContextWithRepeat(t.Context(), true), mux.Client(), http.MethodPost, rig.URL, "query")
		testkit.Must(t, err)
		testkit.Equal(t, "requests", vendor.Requests(), 2)
	})
}

func TestALayerThatDecodesABodyLetsItCountAsASuccess(t *testing.T) {
	var packed strings.Builder
	packer := zlib.NewWriter(&packed)
	_, _ = packer.Write([]byte("plain"))
	testkit.Must(t, packer.Close())
	unpack := func(next http.RoundTripper) http.RoundTripper {
		return testkit.Func(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			testkit.Must(t, err)
			plain, err := zlib.NewReader(resp.Body) // it knows its end without reading the body's
			resp.Body = struct {
				io.Reader
				io.Closer
			}{plain, resp.Body}
			return resp, err
		})
	}
	cfg := presets.Default("api")
	for place := range 8 {
		g := rig.Guard(t, cfg.Policy)
		stack := transport.Chain(holdfasttest.Answer(http.StatusOK, packed.String()), slices.Insert(layers(g, &cfg.Rules), place, unpack)...)
		_, body, err := testkit.Fetch(t.Context(), &http.Client{Transport: stack}, http.MethodGet, rig.URL, "")
		if err != nil || body != "plain" || g.Stats().Successes != 1 {
			t.Errorf("in place %d: got %q, %v and %+v", place, body, err, g.Stats().Counters)
		}
	}
}

// underTimeout puts the rules in a layer that is kept apart from the top one, which takes none.
func underTimeout(t *testing.T, cfg transport.Config, base http.RoundTripper) *http.Client {
	g := rig.Guard(t, cfg.Policy)
	apart := func(next http.RoundTripper) http.RoundTripper { return testkit.Func(next.RoundTrip) }
	return &http.Client{Transport: transport.Chain(base, transport.Timeout(g), apart, transport.Retry(g, &cfg.Rules))}
}

func TestALowerLayerKeepsCredentialsFromAnotherHost(t *testing.T) {
	cfg := presets.Default("api")
	cfg.Rules.NoRedirects, cfg.Rules.StillFollow = true, func(*http.Request) bool { return true }
	vendor := testkit.InTurn(holdfasttest.Status(http.StatusFound, "Location", "https://files.test/"), holdfasttest.Healthy)
	req := testkit.Request(t.Context(), t, http.MethodGet, rig.URL, nil)
	req.Header.Set("X-Api-Key", "secret")
	testkit.Must(t, testkit.Do(underTimeout(t, cfg, vendor), req).Err)
	testkit.Equal(t, "the key at the other host", vendor.Seen()[1].Header.Get("X-Api-Key"), "")
}

func TestALowerLayerSaysWhichSDKRetriesAreUnsafe(t *testing.T) {
	cfg := presets.Default("api")
	cfg.Rules.Repeatable = func(*http.Request) bool { return false }
	vendor := holdfasttest.NewVendor(holdfasttest.Fail(io.ErrUnexpectedEOF))
	client := underTimeout(t, cfg, vendor)
	for _, count := range []string{"0", "1"} {
		req := testkit.Request(t.Context(), t, http.MethodPost, rig.URL, nil)
		req.Header.Set("Idempotency-Key", "ignored")
		req.Header.Set("X-Stainless-Retry-Count", count)
		testkit.Do(client, req)
	}
	testkit.Equal(t, "requests", len(vendor.Seen()), 1)
}

// Some vendors say "too many" under status 200, and a layer may put that right.
func TestALayersOwnResponseIsJudgedWhereverItStands(t *testing.T) {
	throttling := layerFunc(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err != nil || resp.StatusCode != http.StatusAccepted {
			return resp, err
		}
		return testkit.Reply(http.StatusTooManyRequests, ""), resp.Body.Close()
	})
	for _, place := range []int{aboveLimit, aboveLimit + 1, aboveLimit + 2} {
		synctest.Test(t, func(t *testing.T) {
			vendor := testkit.InTurn(holdfasttest.Status(http.StatusAccepted), healthy)
			status, _, err := testkit.Fetch(t.Context(), throttling.at(t, place, presets.Default("api"), vendor), http.MethodPost, rig.URL, "order")
			testkit.Must(t, err)
			testkit.Equal(t, "the retry's status", status, http.StatusOK)
		})
	}
}

// The layer's write is lost, and it then fails in a way that would otherwise show that nothing was sent.
func TestALayersLostWriteLeavesTheCallInDoubtWhateverFailsNext(t *testing.T) {
	unsigned := transport.Chain(healthy, transport.Sign(func(*http.Request) error { return errors.New("no token") }))
	refused := refusing(func(*http.Request) bool { return true }, nil)(healthy)
	idle := transport.Chain(closedIdleAfter(1), transport.Timeout(rig.Guard(t, presets.Default("results").Policy)))
	for name, then := range map[string]http.RoundTripper{"an error from Sign": unsigned, "a refusal": refused, "an idle connection": idle} {
		synctest.Test(t, func(t *testing.T) {
			server := conformance.ServeInMemory(t, conformance.HTTP1, func(int, http.ResponseWriter, *http.Request) { conformance.Cut() })
			polling := holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
				_, _, _ = testkit.Fetch(req.Context(), &http.Client{Transport: server.Base}, http.MethodPost, server.URL, "order")
				return then.RoundTrip(testkit.Request(req.Context(), t, http.MethodGet, rig.URL, nil))
			})
			ctx, report := policy.ContextWithReport(t.Context())
			_, _, err := rig.New(t, presets.Default("api"), testkit.InTurn(holdfasttest.Refused, polling)).Post(ctx)
			if server.Requests.Load() != 1 || policy.NotSent(err) || report.Effect() != policy.EffectPerhaps {
				t.Errorf("%s: %d writes, and NotSent is %t for %v", name, server.Requests.Load(), policy.NotSent(err), report)
			}
		})
	}
}
