package fallback_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

func TestLastGoodMixesUpNoUsersOfAnAttemptLayer(t *testing.T) {
	type user struct{}
	logIn := func(next http.RoundTripper) http.RoundTripper {
		return testkit.Func(func(req *http.Request) (*http.Response, error) {
			if name, ok := req.Context().Value(user{}).(string); ok {
				req = req.Clone(req.Context())
				req.Header.Set("Authorization", name)
			}
			return next.RoundTrip(req)
		})
	}
	greets := holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		return testkit.Reply(200, "hello "+req.Header.Get("Authorization")), nil
	})
	r := rig.New(t, presets.Default("api"), greets, fallback.LastGood(fallback.Cache{MaxAge: time.Hour}), transport.WithAttemptLayer(logIn))
	known := context.WithValue(t.Context(), user{}, "a")
	testkit.Must(t, r.Try(known))
	testkit.Must(t, r.Try(t.Context()))
	r.Guard().ForceOpen()
	for ctx, want := range map[context.Context]string{t.Context(): "hello ", known: ""} {
		_, body, _ := r.Get(ctx)
		testkit.Equal(t, "answer", body, want)
	}
}
