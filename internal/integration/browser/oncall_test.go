package browser_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/internal/testkit/traffic"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/dashboard"
)

// behindProxy serves h behind a proxy that asks for a password and names the user in a
// header. It returns the proxy's address, with ana's password in it.
func behindProxy(t *testing.T, h http.Handler) string {
	backend := httptest.NewServer(h)
	t.Cleanup(backend.Close)
	target, err := url.Parse(backend.URL)
	testkit.Must(t, err)
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		user, _, _ := r.In.BasicAuth()
		r.Out.Header.Set("X-User", user)
	}, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }}
	proxy := httptest.NewServer(http.StripPrefix("/ops", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="ops"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		forward.ServeHTTP(w, r)
	})))
	t.Cleanup(proxy.Close)
	return "http://ana:sesame@" + proxy.Listener.Addr().String() + "/ops/"
}

// onCall reads, on a phone, a page with each kind of trouble. None of them ends by itself,
// so a slow machine sees the same.
func onCall(browser context.Context, t *testing.T) {
	var guards []*policy.Guard
	vendor := func(name string, hold time.Duration, rule policy.Breaker, observe bool, script ...holdfasttest.Step) {
		cfg := rig.NoHold(presets.Default(name))
		cfg.Timeout, cfg.Retry.Hold, cfg.Breaker, cfg.Observe = policy.Timeout{Total: time.Hour}, hold, rule, observe
		tr := rig.Transport(t, cfg, transport.WithBase(holdfasttest.NewVendor(script...)))
		traffic.KeepCalling(t, tr, 50*time.Millisecond)
		guards = append(guards, tr.Guard())
	}
	var off policy.Breaker
	bad := holdfasttest.Status(502)
	vendor("Held", time.Hour, off, false, bad.When(traffic.ToRefunds))
	vendor("Partly", time.Second, policy.Breaker{Consecutive: 2, Reset: time.Hour}, false, bad.When(traffic.ToRefunds))
	vendor("Bare", 0, off, false, holdfasttest.Broken)
	vendor("Hung", 0, off, false, holdfasttest.Hang)
	vendor("Stalled", 0, off, false, traffic.Stall)
	vendor("Busy", 0, off, false, holdfasttest.Throttle(time.Second))
	vendor("Watched", 0, traffic.HairTrigger, true, holdfasttest.Refused)
	filed := rig.Guard(t, policy.Policy{Name: "Filed"})
	circuit.Of(filed).SetFileForce(circuit.FileForce{All: true})

	var log testkit.Log
	h := dashboard.Handler(append(guards, filed, traffic.Crowd(t, 1)), dashboard.WithLogger(log.Logger()),
		dashboard.WithControls(func(r *http.Request) (string, bool) { return r.Header.Get("X-User"), true }))
	tab := openURL(browser, t, behindProxy(t, h)+"?filter=is:trouble", chromedp.EmulateViewport(320, 640))
	cardOf := func(name string) string {
		return fmt.Sprintf(`article:has(summary[aria-label^="Details of %s"]) `, name)
	}
	for _, c := range [][3]string{
		{"Held", ".badge", "Partly holding"},
		{"Held", ".affected", "GET /v1/refunds: status 502, for "},
		{"Held", ".countdown", "Calls start to give up in 5"},
		{"Held", ".tags", " waiting"},
		{"Held", ".policy", "holds calls for up to 1h"},
		{"Partly", ".badge", "Partly open"},
		{"Partly", ".affected", " refused"},
		{"Bare", ".tags", "No breaker"},
		{"Bare", ".affected", "connection reset"},
		{"Bare", ".reports", "attempt took"},
		{"Busy", ".badge", "Throttled"},
		{"Busy", ".affected", "status 429"},
		{"Watched", ".badge", "Would be open"},
		{"Watched", ".totals", "Refused (would be)"},
		{"Watched", ".affected", "would have been refused, of which 0 in fact succeeded"},
		{"Watched", ".reports", "only observing: it would have been refused"},
		{"Filed", ".doing", "Release cannot lift"},
		{"Hung", ".badge", "Hanging"},
		{"Stalled", ".badge", "Hanging"},
	} {
		tab.await(cardOf(c[0])+c[1], c[2])
	}
	tab.await("#census", "2 open, 1 would be open")
	tab.await("#range", "8 circuits")
	tab.wantTextInsideCards()

	tab.do(chromedp.SendKeys(chromedp.CSS("#filter"), " filed "))
	tab.await("article:only-child .name", "Filed")
	testkit.Equal(t, "the filter in the address", tab.eval(`new URLSearchParams(location.search).get("filter")`), tab.eval(`document.getElementById("filter").value`))
	tab.click("[value=release]")
	tab.await("#reach", "The policy file keeps this circuit open")
	tab.click(proceed)
	tab.await("#outcome", "Done")
	testkit.Equal(t, "uses logged", log.Count(`used" who=ana`), 1)
}

func forcingDuringAHold(browser context.Context, t *testing.T) {
	cfg := presets.Stripe()
	cfg.Timeout.Total, cfg.Retry.Hold = time.Hour, time.Hour
	r := rig.New(t, cfg, holdfasttest.Status(503, "Retry-After", "600"))
	var calls sync.WaitGroup
	t.Cleanup(calls.Wait)
	for range 4 {
		_ = r.Try(policy.ContextWithTimeout(t.Context(), time.Second)) // too short to wait, and shows the outage
	}
	for range 12 {
		calls.Go(func() { _ = r.Try(t.Context()) })
	}
	tab := openTab(browser, t, "/?filter=is:holding", dashboard.Handler([]*policy.Guard{r.Guard()}, allowAna, dashboard.WithLogger(testkit.Quiet)))
	tab.await(".tags", "12 waiting")
	tab.await(".countdown", "Next probe in 9 min")
	tab.click("summary")
	tab.click("[value=force-open]")
	tab.await("#effect", "That ends 12 waiting calls")
	tab.click("#cancel")

	r.SetVendor(holdfasttest.Healthy)
	tab.click("[value=force-closed]")
	tab.click(proceed)
	tab.await(".past", "12 saved")
	tab.await("article .badge", "Closed by hand")
	testkit.Equal(t, "focus, on a card that the filter no longer finds", tab.eval("document.activeElement.value"), "force-closed")
}
