package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func newMux(t *testing.T, base http.RoundTripper) *transport.Mux {
	t.Helper()
	mux, err := presets.ByHost(transport.WithBase(base), policy.WithLogger(testkit.Quiet))
	testkit.Must(t, err)
	return mux
}

// wantGuards checks the name of the guard that a request for each URL meets.
func wantGuards(t *testing.T, mux *transport.Mux, want map[string]string) {
	t.Helper()
	for _, g := range mux.Guards() {
		g.ForceOpen()
	}
	for url, name := range want {
		open, ok := errors.AsType[*policy.OpenError](testkit.Get(t.Context(), mux.Client(), url))
		if !ok || open.Name != name {
			t.Errorf("%s met %+v, want %s", url, open, name)
		}
	}
}

func TestMuxMatchesWholeHosts(t *testing.T) {
	mux := newMux(t, holdfasttest.Healthy)
	testkit.Must(t, mux.Handle(presets.Default("stock"), []string{"Stock.internal", "[::1]:81"}))
	testkit.Must(t, mux.Handle(presets.Default("secure"), []string{"stock.internal:443", "[::1]", "files.stripe.com"}))
	wantGuards(t, mux, map[string]string{
		"https://api.stripe.com/v1":         "Stripe",
		"https://API.Stripe.com.:443/":      "Stripe",
		"https://verify.twilio.com/":        "Twilio",
		"https://eu.api.openai.com/":        "OpenAI",
		"https://hooks.slack.com/":          "Slack",
		"https://notapi.stripe.com/":        "Default",
		"https://x.api.stripe.com/":         "Default",
		"https://api.stripe.com.evil.test/": "Default",
		"https://api.stripe.com@evil.test/": "Default",
		"https://files.stripe.com/":         "secure",
		"http://stock.internal/":            "stock",
		"http://stock.internal:8080/":       "stock",
		"https://stock.internal/":           "secure",
		"http://[::1]:81/":                  "stock",
		"http://[::1]:82/":                  "secure",
	})
}

func TestMuxReplacesAConfigurationByName(t *testing.T) {
	mux := newMux(t, holdfasttest.Refused)
	count := len(mux.Guards())
	answer := transport.WithFallback(func(*http.Request, error) (*http.Response, error) { return testkit.Reply(http.StatusOK, ""), nil })
	cfg := presets.Stripe()
	cfg.Retry = policy.Retry{}
	proxy := []string{"stripe-proxy.internal"}
	if mux.Handle(cfg, proxy, answer) == nil {
		t.Error("an option for a new host was given to the old ones too")
	}
	testkit.Must(t, mux.Handle(cfg, proxy))
	testkit.Must(t, mux.Handle(cfg, nil, answer))
	for _, url := range []string{"https://stripe-proxy.internal/", "https://api.stripe.com/"} {
		testkit.Must(t, testkit.Get(t.Context(), mux.Client(), url))
	}
	testkit.Equal(t, "guards", len(mux.Guards()), count)
	wantGuards(t, mux, map[string]string{"https://api.resend.com/": "Resend"}) // it has no fallback
}

func TestMuxRefusesBadInput(t *testing.T) {
	mux := newMux(t, holdfasttest.Healthy)
	count := len(mux.Guards())
	for _, host := range []string{"", "*.a.test", ".a.test", "https://a.test/?hunter2", "u:hunter2@a.test", "a.test/v1", "a.test:", "a.test ", "::1"} {
		err := mux.Handle(presets.Default("a"), []string{"fine.test", host})
		if err == nil || !strings.Contains(err.Error(), "hosts[1] must be a host") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", host, err)
		}
	}
	if mux.Handle(presets.Default("a"), nil) == nil || mux.Handle(transport.Config{}, []string{"a.test"}) == nil {
		t.Error("a configuration with no host, or no name, gave no error")
	}
	testkit.Equal(t, "guards", len(mux.Guards()), count)

	for _, none := range []*transport.Mux{nil, {}} {
		none.Shutdown()
		none.CloseIdleConnections()
		if !policy.NotSent(testkit.Get(t.Context(), none.Client(), "https://a.test/")) || none.Handle(presets.Stripe(), nil) == nil {
			t.Error("a Mux that was never made gave no error")
		}
	}
}

func TestMuxFollowsRedirectsAsEachPresetDoes(t *testing.T) {
	moved := holdfasttest.Status(http.StatusTemporaryRedirect, "Location", "https://elsewhere.test/new")
	mux := newMux(t, moved.When(func(req *http.Request) bool { return req.URL.Path == "/old" }))
	for host, want := range map[string]bool{"api.stripe.com": false, "other.test": true} {
		for _, client := range []*http.Client{mux.Client(), {Transport: mux}} {
			status, _, err := testkit.Fetch(t.Context(), client, http.MethodGet, "https://"+host+"/old", "")
			testkit.Must(t, err)
			testkit.Equal(t, host+" was followed", status == http.StatusOK, want)
		}
	}
}

func TestMuxAsTheDefaultTransportUnderABaseThatUsesThat(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	defer server.Close()
	passes := 0
	mux := newMux(t, testkit.Func(func(req *http.Request) (*http.Response, error) {
		passes++
		if passes > 10 {
			return nil, transport.Refuse(req, errors.New("it goes round in circles"))
		}
		return http.DefaultTransport.RoundTrip(req) // as oauth2.Transport does with no Base
	}))
	defer func(standard http.RoundTripper) { http.DefaultTransport = standard }(http.DefaultTransport)
	http.DefaultTransport = mux
	_, body, err := testkit.Fetch(t.Context(), http.DefaultClient, http.MethodPost, server.URL, "once")
	if err != nil || body != "once" || passes != 1 {
		t.Errorf("got %q and %v after %d passes", body, err, passes)
	}
}

func TestMuxShutsDownEveryHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mux := newMux(t, holdfasttest.Throttle(20*time.Second))
		mux.Shutdown()
		testkit.Must(t, mux.Handle(presets.Default("late"), []string{"late.test"}))
		for _, host := range []string{"api.stripe.com", "other.test", "late.test"} {
			began := time.Now()
			_ = testkit.Get(t.Context(), mux.Client(), "https://"+host)
			testkit.Equal(t, "the wait for "+host, time.Since(began), 100*time.Millisecond)
		}
	})
}

func TestMuxClientForBindsAContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := testkit.Get(t.Context(), newMux(t, holdfasttest.Healthy).ClientFor(ctx), "https://a.test/"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestMuxDoesNotGrowWithUnknownHosts(t *testing.T) {
	const hosts = 20_000
	for name, vendor := range map[string]holdfasttest.Behavior{"healthy": holdfasttest.Status(200), "failing": holdfasttest.Status(500)} {
		t.Run(name, func(t *testing.T) { // not under synctest, which keeps stopped timers
			mux, next := newMux(t, vendor), 0
			heapAfter := func(calls int) int {
				for range calls {
					next++
					_, _, err := testkit.Fetch(t.Context(), mux.Client(), http.MethodPost, fmt.Sprintf("https://h%d.test/", next), "")
					testkit.Must(t, err)
				}
				var m runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&m)
				return int(m.HeapAlloc >> 20)
			}
			full, later := heapAfter(8192), heapAfter(hosts)
			t.Logf("%s: %d MiB, and %d after %d more hosts", name, full, later, hosts)
			if later > full+4 {
				t.Errorf("%s: the heap grew from %d MiB to %d", name, full, later)
			}
			runtime.KeepAlive(mux)
		})
	}
}

func TestMuxShutsDownTheCallsOfAReplacedConfiguration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mux, began := newMux(t, holdfasttest.Throttle(20*time.Second)), time.Now()
		time.AfterFunc(time.Second, func() {
			testkit.Equal(t, "the error", mux.Handle(presets.Default("Default"), nil), nil)
			mux.Shutdown()
		})
		_ = testkit.Get(t.Context(), mux.Client(), "https://a.test")
		testkit.Equal(t, "the wait", time.Since(began), 1100*time.Millisecond)
	})
}

func TestMuxStopsARequestThatItsBaseKeepsChangingAndHandingBack(t *testing.T) {
	var mux *transport.Mux
	passes := 0
	mux = newMux(t, testkit.Func(func(req *http.Request) (*http.Response, error) {
		passes++
		if passes > 100 {
			return nil, transport.Refuse(req, errors.New("it goes round in circles"))
		}
		req = req.Clone(req.Context())
		req.URL.Path = "/gateway" + req.URL.Path
		return mux.RoundTrip(req)
	}))
	err := testkit.Get(t.Context(), mux.Client(), "https://a.test/")
	if !policy.NotSent(err) || !strings.Contains(err.Error(), "keeps coming back") || passes > 20 {
		t.Errorf("got %v after %d passes", err, passes)
	}
}

func TestMuxKeepsTheSettingsOfTheDefaultTransportThatItReplaces(t *testing.T) {
	if os.Getenv("HOLDFAST_TEST_ALONE") == "" { // a process copies those settings only once
		alone := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		alone.Env = append(os.Environ(), "HOLDFAST_TEST_ALONE=1")
		if out, err := alone.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
		return
	}
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	http.DefaultTransport = server.Client().Transport // which alone trusts the server
	http.DefaultTransport = newMux(t, testkit.Func(func(req *http.Request) (*http.Response, error) {
		return http.DefaultTransport.RoundTrip(req)
	}))
	_, _, err := testkit.Fetch(t.Context(), http.DefaultClient, http.MethodGet, server.URL, "")
	testkit.Must(t, err)
}

func TestMuxFollowsADownloadWithoutItsCredentials(t *testing.T) {
	for from, to := range map[string]string{
		"https://slack.com/files-pri/T1/f":                                      "http://other.slack.com/f",
		"https://api.twilio.com/2010-04-01/Accounts/AC1/Messages/MM1/Media/ME1": "https://media.test/f",
	} {
		vendor := testkit.InTurn(holdfasttest.Status(http.StatusTemporaryRedirect, "Location", to), holdfasttest.Answer(http.StatusOK, "file"))
		req := testkit.Request(t.Context(), t, http.MethodGet, from, nil)
		req.Header.Set("Authorization", "secret")
		req.Header.Set("X-Api-Key", "secret")
		testkit.Equal(t, "body", testkit.Do(newMux(t, vendor).Client(), req).Body, "file")
		testkit.Equal(t, "credentials at "+to, vendor.Seen()[1].Header.Get("Authorization")+vendor.Seen()[1].Header.Get("X-Api-Key"), "")
	}
}

func TestMuxReplacesASignedConfigurationForTheSameHosts(t *testing.T) {
	mux := newMux(t, holdfasttest.NewVendor())
	cfg := presets.Default("billing")
	cfg.Rules.Sign = func(*http.Request) error { return nil }
	testkit.Must(t, mux.Handle(cfg, []string{"billing.test"}))
	testkit.Must(t, mux.Handle(cfg, []string{"billing.test"}))
}

type idleCounter struct {
	http.RoundTripper
	closings int
}

func (c *idleCounter) CloseIdleConnections() { c.closings++ }

func TestAMuxClosesTheIdleConnectionsOfEachBase(t *testing.T) {
	shared, own := &idleCounter{RoundTripper: healthy}, &idleCounter{RoundTripper: healthy}
	mux := newMux(t, shared)
	testkit.Must(t, mux.Handle(presets.Default("own"), []string{"own.test"}, transport.WithBase(own)))
	mux.Client().CloseIdleConnections()
	if shared.closings == 0 || own.closings != 1 {
		t.Errorf("the shared base was asked %d times, and the other %d", shared.closings, own.closings)
	}
}
