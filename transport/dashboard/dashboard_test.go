package dashboard

import (
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestWorksWhereverItIsMounted(t *testing.T) {
	h := Handler(nil)
	mux := http.NewServeMux()
	mux.Handle("/exact", h)
	mux.Handle("/tree/stats/", h)
	mux.Handle("/stripped", http.StripPrefix("/stripped", h))
	mux.Handle("/stripped/", http.StripPrefix("/stripped/", h))
	mux.Handle("/", h)
	for _, path := range []string{"/", "/index.html", "/exact", "/tree/stats/", "/stripped", "/stripped/"} {
		for what, mediaType := range map[string]string{
			"": "text/html", "style": "text/css", "script": "text/javascript", "icon": "image/svg+xml",
			"live": "application/json", "stats": "application/json",
		} {
			w := get(mux, path+"?get="+what)
			if w.Code != http.StatusOK || !strings.HasPrefix(w.Header().Get("Content-Type"), mediaType) || w.Body.Len() == 0 {
				t.Errorf("%s, get=%s: status %d, headers %v", path, what, w.Code, w.Header())
			}
		}
	}
}

func TestCannotBeFramedOrCached(t *testing.T) {
	header := get(Handler(nil), "/").Header()
	for _, directive := range []string{"default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} {
		testkit.Equal(t, directive, strings.Contains(header.Get("Content-Security-Policy"), directive), true)
	}
	testkit.Equal(t, "X-Frame-Options", header.Get("X-Frame-Options"), "DENY")
	testkit.Equal(t, "Cache-Control", header.Get("Cache-Control"), "no-store")
}

func TestStatsAreEachGuardsOwn(t *testing.T) {
	busy, idle := crowd(t, 30), rig.Guard(t, policy.Policy{Name: "Idle"})
	var got []policy.Stats
	if err := json.Unmarshal(get(Handler([]*policy.Guard{busy, idle, busy}), "/?get=stats").Body.Bytes(), &got); err != nil {
		t.Fatal(err)
	}
	if want := []policy.Stats{busy.Stats(), idle.Stats()}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	testkit.Equal(t, "with no guards", get(Handler(nil), "/?get=stats").Body.String(), "[]\n")
}

func TestInvalidGuardIsNamed(t *testing.T) {
	for _, bad := range []*policy.Guard{nil, {}} {
		var log testkit.Log
		w := get(Handler([]*policy.Guard{crowd(t, 1), bad}, nil, WithLogger(log.Logger())), "/")
		testkit.Equal(t, "status", w.Code, http.StatusInternalServerError)
		testkit.Equal(t, "the answer names it", strings.Contains(w.Body.String(), "guards[1]"), true)
		testkit.Equal(t, "times logged", log.Count("guards[1]"), 1)
	}
}

func TestBadQueryNamesItsCause(t *testing.T) {
	for query, cause := range map[string]string{
		"get=other":                          "unknown value of get",
		"get=live&page=-1":                   "page must",
		"get=live&page=99999999999999999999": "page must",
		"get=live&filter=" + strings.Repeat("a", maxFilterBytes+1): "filter must",
		"get=live" + strings.Repeat("&keep=a", maxKept+1):          "keep must",
	} {
		if w := get(Handler(nil), "/?"+query); w.Code/100 != 4 || !strings.Contains(w.Body.String(), cause) {
			t.Errorf("%.40s: status %d, %q", query, w.Code, w.Body)
		}
	}
}

func TestShowsNoSecret(t *testing.T) {
	cfg := rig.NoHold(presets.Default("API"))
	cfg.Retry, cfg.Breaker = policy.Retry{}, hairTrigger
	tr := rig.Transport(t, cfg, transport.WithBase(
		holdfasttest.Behavior(func(r *http.Request, _ []byte) (*http.Response, error) {
			return nil, errors.New(r.URL.String())
		})))
	if _, _, err := testkit.Fetch(t.Context(), tr.Client(), "POST", "http://me:MARKER@api.test/MARKER?key=MARKER", "MARKER"); err == nil {
		t.Fatal("the call succeeded")
	}
	for _, what := range []string{"live", "stats"} {
		body := get(Handler([]*policy.Guard{tr.Guard()}), "/?get="+what).Body.String()
		if strings.Contains(body, "MARKER") || !strings.Contains(body, "api.test") || !strings.Contains(strings.ToLower(body), `"open"`) {
			t.Errorf("%s: %s", what, body)
		}
	}
}
