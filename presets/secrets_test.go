package presets_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

const zenRowsURL = "https://api.zenrows.com/v1/"

func TestVendorsGetNoTraceHeaders(t *testing.T) {
	for _, preset := range append(apiVendors, presets.OFSI, plain) {
		if cfg := preset(); cfg.Rules.NoTraceHeaders == (cfg.Name == "Default") {
			t.Errorf("%s: NoTraceHeaders = %v", cfg.Name, cfg.Rules.NoTraceHeaders)
		}
	}
}

func TestAPIVendorsFollowNoRedirects(t *testing.T) {
	for _, preset := range append(apiVendors, presets.OFSI, plain) {
		cfg, want := preset(), http.StatusTemporaryRedirect
		if cfg.Name == "Default" || cfg.Name == "OFSI" {
			want = http.StatusOK
		}
		withScript(t, "", cfg, []holdfasttest.Behavior{holdfasttest.Status(307, "Location", "/moved"), up}, func(t *testing.T, r *scripted) {
			if got := r.call("GET /a"); got.Err != nil || got.Resp.StatusCode != want {
				t.Errorf("got %+v, want status %d", got, want)
			}
		})
	}
}

func TestLogsAndStatsHoldNoSecrets(t *testing.T) {
	echoes := func(req *http.Request, _ []byte) (*http.Response, error) {
		return nil, fmt.Errorf("cannot get %s", req.URL)
	}
	for _, preset := range apiVendors {
		withScript(t, "", preset(), []holdfasttest.Behavior{holdfasttest.Answer(200, `{"error":"marker"}`), holdfasttest.Answer(500, "marker"), echoes}, func(t *testing.T, r *scripted) {
			for range 7 {
				r.call("POST https://marker:marker@vendor.test/contacts/marker?client_secret=marker marker")
			}
			if text := fmt.Sprint(r.Log.String(), r.Stats()); strings.Contains(text, "marker") || r.Stats().Failures < 4 {
				t.Errorf("want failures and no marker in %s", text)
			}
		})
	}
}

func TestZenRowsKeyGoesOnlyToZenRows(t *testing.T) {
	t.Setenv("ZENROWS_API_KEY", "a&b")
	for target, want := range map[string]string{
		zenRowsURL:                           "apikey=a%26b",
		zenRowsURL + "?url=x&js_render=true": "apikey=a%26b&url=x&js_render=true",
		zenRowsURL + "?apikey=own":           "apikey=own",
		"https://API.zenrows.com:443/v1/":    "apikey=a%26b",
		"https://api.zenrows.com.test/v1/":   "",
		"https://api.zenrows.com@a.test/":    "",
	} {
		withScript(t, target, presets.ZenRows(), []holdfasttest.Behavior{down, up}, func(t *testing.T, r *scripted) {
			got := r.call("GET " + target)
			r.want(2, success)
			for _, seen := range r.Seen() {
				if seen.URL.RawQuery != want {
					t.Errorf("the query was %q, want %q", seen.URL.RawQuery, want)
				}
			}
			if got.Err != nil || got.Resp.Request.URL.String() != target {
				t.Errorf("got %+v, want a response to %s", got, target)
			}
		})
	}
}

func TestZenRowsKeyStaysOutOfErrors(t *testing.T) {
	cfg := presets.ZenRows()
	cfg.Rules.Sign = presets.ZenRowsKey("marker")
	quotes := func(req *http.Request, _ []byte) (*http.Response, error) {
		return nil, fmt.Errorf("proxy refused %q", req.URL)
	}
	for name, answer := range map[string]holdfasttest.Behavior{"timeout": holdfasttest.Hang, "reset": resets, "quoted": quotes} {
		withScript(t, name, cfg, []holdfasttest.Behavior{answer}, func(t *testing.T, r *scripted) {
			err := r.call("GET " + zenRowsURL + "?url=x").Err
			if err == nil || strings.Contains(err.Error(), "marker") || r.Seen()[0].URL.Query().Get("apikey") != "marker" {
				t.Errorf("sent %s and got %v; want the key in the first only", r.Seen()[0].URL, err)
			}
		})
	}
}

func TestZenRowsNeedsAKeyAndHTTPS(t *testing.T) {
	for key, target := range map[string]string{"": zenRowsURL, "key": "http://api.zenrows.com/v1/"} {
		t.Setenv("ZENROWS_API_KEY", key)
		withScript(t, target, presets.ZenRows(), []holdfasttest.Behavior{up}, func(t *testing.T, r *scripted) {
			if err := r.call("GET " + target).Err; !policy.NotSent(err) {
				t.Errorf("got %v, want an error of a request that was not sent", err)
			}
			r.want(0, neither)
		})
	}
}
