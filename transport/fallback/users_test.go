package fallback_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

// These tests are for a LastGood that several users share.

type userKey struct{}

func asUser(t *testing.T, name string) call {
	return call{ctx: context.WithValue(t.Context(), userKey{}, name)}
}

func userOf(req *http.Request) string {
	name, _ := req.Context().Value(userKey{}).(string)
	return name
}

func TestHeadersWithFreeFieldsCount(t *testing.T) {
	for _, name := range []string{"Baggage", "baggage", "X-Amzn-Trace-Id", "X-Datadog-Tags"} {
		r := newCaller(t, plain(), hourly).after(holdfasttest.Answer(200, "good"), with(name, "tenant=a"))
		r.want(with(name, "tenant=b"), miss)
		r.want(call{}, miss)
		r.want(with(name, "tenant=a"), hit)

		ignoring := fallback.LastGood(fallback.Cache{MaxAge: time.Hour, IgnoreHeaders: []string{name}})
		newCaller(t, plain(), ignoring).after(holdfasttest.Answer(200, "good"), with(name, "id=1")).want(with(name, "id=2"), hit)
	}
}

func TestBaggageInTheContextCounts(t *testing.T) {
	as := func(tenant string) call {
		members, err := baggage.Parse("w=1,x=2,y=3,z=4,tenant=" + tenant)
		testkit.Must(t, err)
		return call{ctx: baggage.ContextWithBaggage(t.Context(), members)}
	}
	propagator := otelx.WithPropagator(propagation.Baggage{})
	own, public := holdfasttest.Answer(200, "good"), holdfasttest.Answer(200, "public")

	r := newCaller(t, plain(), hourly, otelx.Instrument(propagator)).after(own, as("a")).after(public, call{})
	for range 10 { // the members are written in a new order each time
		r.want(as("a"), hit)
	}
	r.want(as("b"), miss)
	r.want(call{}, "200 public")

	traced := otelx.Layer(nil, propagator)
	r = newCaller(t, plain(), hourly).after(traced(own), as("a")).after(traced(public), call{})
	r.want(as("b"), miss)
	r.want(call{}, "200 public")

	withheld := plain()
	withheld.Rules.NoTraceHeaders = true // so the vendor cannot tell them apart
	newCaller(t, withheld, hourly, otelx.Instrument(propagator)).after(own, as("a")).want(as("b"), hit)
}

func TestTenantsShareNoAnswer(t *testing.T) {
	a, b := policy.ContextWithTenant(t.Context(), "a"), policy.ContextWithTenant(t.Context(), "b")
	r := newCaller(t, plain(), hourly).after(holdfasttest.Answer(200, "good"), call{ctx: a})
	r.want(call{ctx: b}, miss)
	r.want(call{}, miss)
	r.want(call{ctx: a}, hit)

	s := newChain(t, &transport.Rules{}, shouting, hourly)
	s.want(a, http.MethodGet, thing, "200 GOOD")
	s.guard.ForceOpen()
	s.want(b, http.MethodGet, thing, "refused")
	s.want(a, http.MethodGet, thing, "200 GOOD")
}

func TestScopeLetsTheBaseAddCredentials(t *testing.T) {
	base := holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		resp := testkit.Reply(200, "for "+userOf(req))
		resp.Request = req.Clone(req.Context())
		resp.Request.Header.Set("Authorization", userOf(req))
		return resp, nil
	})
	r := newCaller(t, plain(), fallback.LastGood(fallback.Cache{MaxAge: time.Hour, Scope: userOf}))
	r.after(base, asUser(t, "a"), asUser(t, "b"), call{})
	r.want(asUser(t, "a"), "200 for a")
	r.want(asUser(t, "b"), "200 for b")
	r.want(asUser(t, "c"), miss)
	r.want(call{}, miss) // it has no scope, so the base was checked
	other := asUser(t, "a")
	other.header = http.Header{"X-Account": {"2"}}
	r.want(other, miss)
}

func TestOneUsersErrorForgetsOnlyTheirOwn(t *testing.T) {
	cache := fallback.LastGood(fallback.Cache{MaxAge: time.Hour, Scope: userOf})
	header := func(name string) func(string, string) call {
		return func(user, url string) call { return call{url: url, header: http.Header{name: {user}}} }
	}
	for name, c := range map[string]struct {
		get   func(user, url string) call
		known bool // as a credential, so that a 401 reaches the user's other URLs
	}{
		"Authorization": {header("Authorization"), true},
		"API key":       {header("X-Api-Key"), true},
		"cookie":        {header("Cookie"), true},
		"other header":  {header("X-Who"), false},
		"query":         {func(user, url string) call { return call{url: url + "?apikey=" + user} }, true},
		"path":          {func(user, url string) call { return call{url: url + "/" + user} }, false},
		"tenant":        {func(user, url string) call { return call{url: url, ctx: policy.ContextWithTenant(t.Context(), user)} }, true},
		"scope":         {func(user, url string) call { return call{url: url, ctx: asUser(t, user).ctx} }, true},
	} {
		for _, status := range []int{401, 403, 404, 410} {
			t.Run(name+" "+http.StatusText(status), func(t *testing.T) {
				const other = thing + "2"
				r := newCaller(t, plain(), cache).after(holdfasttest.Answer(200, "good"), c.get("a", thing), c.get("a", other), c.get("b", thing))
				r.after(holdfasttest.Status(status), c.get("a", thing))
				r.want(c.get("a", thing), miss)
				r.want(c.get("b", thing), hit)
				r.want(c.get("a", other), map[bool]string{false: hit, true: miss}[status == 401 && c.known])
			})
		}
	}
}
