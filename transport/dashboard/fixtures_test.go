package dashboard

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit/traffic"
	"github.com/holdfast/holdfast/transport"
)

var (
	errDown     = traffic.ErrDown
	hairTrigger = traffic.HairTrigger
	callOn      = traffic.Call
	slowCall    = traffic.SlowCall
	host        = traffic.Host
	crowd       = traffic.Crowd
	toRefunds   = traffic.ToRefunds
	keepCalling = traffic.KeepCalling
)

func observing(cfg transport.Config) transport.Config {
	cfg.Observe = true
	return cfg
}

var allowAna = WithControls(func(*http.Request) (string, bool) { return "ana", true })

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func get(h http.Handler, url string) *httptest.ResponseRecorder {
	return serve(h, httptest.NewRequest(http.MethodGet, url, nil))
}

func poll(t *testing.T, h http.Handler, query string) (v view) {
	t.Helper()
	w := get(h, "/?get=live&"+query)
	if err := json.Unmarshal(w.Body.Bytes(), &v); err != nil {
		t.Fatalf("status %d, %q: %v", w.Code, w.Body, err)
	}
	return v
}
