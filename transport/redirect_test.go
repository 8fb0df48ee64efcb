package transport_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestNoClientFollowsAForbiddenRedirect(t *testing.T) {
	var arrived atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		arrived.Add(1)
		http.Redirect(w, req, "/moved", http.StatusTemporaryRedirect)
	}))
	defer server.Close()
	cfg := presets.Default("api")
	cfg.Rules.NoRedirects = true
	strict, lax := rig.Transport(t, cfg), rig.Transport(t, presets.Default("other"))
	for name, c := range map[string]struct {
		client   *http.Client
		location string
	}{
		"its own": {strict.Client(), "/moved"},
		"plain":   {&http.Client{Transport: strict}, ""},
		"layers":  {separated.build(t, cfg, nil).Client, ""},
		"a router": {&http.Client{Transport: testkit.Func(func(req *http.Request) (*http.Response, error) {
			if req.URL.Path == "/moved" {
				return lax.RoundTrip(req)
			}
			return strict.RoundTrip(req)
		})}, ""},
	} {
		got := testkit.Do(c.client, testkit.Request(t.Context(), t, http.MethodPost, server.URL, strings.NewReader("payload")))
		testkit.Must(t, got.Err)
		if n := arrived.Swap(0); n != 1 || got.Resp.StatusCode != http.StatusTemporaryRedirect || got.Resp.Header.Get("Location") != c.location {
			t.Errorf("%s: %d requests, and the answer %+v", name, n, got.Resp)
		}
	}
}

func TestARedirectThatIsStillFollowedEnds(t *testing.T) {
	cfg := presets.Default("api")
	cfg.Rules.NoRedirects, cfg.Rules.StillFollow = true, func(*http.Request) bool { return true }
	r := rig.New(t, cfg, holdfasttest.Status(http.StatusFound, "Location", "/again"))
	if r.Try(t.Context()) == nil {
		t.Error("a loop of redirects gave no error")
	}
	r.WantRequests(10)
}

func TestAWriteWasSentIfItsBaseFailedToFollowItsRedirect(t *testing.T) {
	for _, location := range []string{"app://done", "http://127.0.0.1:99999/done"} {
		server := httptest.NewServer(http.RedirectHandler(location, http.StatusSeeOther))
		tr := rig.Transport(t, presets.Default("api"), transport.WithBase(testkit.Func(server.Client().Do)))
		_, _, err := testkit.Fetch(t.Context(), tr.Client(), http.MethodPost, server.URL, "order")
		if err == nil || policy.NotSent(err) {
			t.Errorf("got %v, want an error that is not NotSent", err)
		}
		server.Close()
	}
}
