package dashboard_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/dashboard"
)

func TestThePageFollowsAMux(t *testing.T) {
	mux, err := transport.NewMux(presets.Default("others"))
	testkit.Must(t, err)
	page := dashboard.Handler([]*policy.Guard{rig.Guard(t, presets.OFSISync())}, dashboard.WithMux(mux))
	testkit.Must(t, mux.Handle(presets.Stripe(), []string{"api.stripe.com"}))

	w := httptest.NewRecorder()
	page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?get=stats", nil))
	var got [4]struct{ Name string }
	testkit.Must(t, json.Unmarshal(w.Body.Bytes(), &got))
	testkit.Equal(t, "guards", got, [4]struct{ Name string }{{"OFSISync"}, {"Stripe"}, {"others"}})

	w = httptest.NewRecorder()
	dashboard.Handler(nil, dashboard.WithMux(nil), dashboard.WithLogger(testkit.Quiet)).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	testkit.Equal(t, "the status with a nil Mux", w.Code, http.StatusInternalServerError)
}
