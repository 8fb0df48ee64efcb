package browser_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/internal/testkit/traffic"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
	"github.com/holdfast/holdfast/transport/dashboard"
)

// proceed matches once the dialog has waited to be read.
const proceed = "#proceed:enabled"

var allowAna = dashboard.WithControls(func(*http.Request) (string, bool) { return "ana", true })

func TestInABrowser(t *testing.T) {
	browser := startBrowser(t)
	// Most of their time is waiting for polls, so all run at once, however few cores there are.
	var tests sync.WaitGroup
	defer tests.Wait()
	for name, test := range map[string]func(context.Context, *testing.T){
		"follows the circuit":   followsTheCircuit,
		"buttons":               buttons,
		"names stay text":       namesStayText,
		"lost connection":       lostConnection,
		"a thousand circuits":   thousandCircuits,
		"limits and fallbacks":  limitsAndFallbacks,
		"on call, by a proxy":   onCall,
		"forcing during a hold": forcingDuringAHold,
		"freeze":                freeze,
		"sharing":               sharing,
	} {
		tests.Go(func() { t.Run(name, func(t *testing.T) { test(browser, t) }) })
	}
}

func followsTheCircuit(browser context.Context, t *testing.T) {
	g := rig.Guard(t, policy.Policy{Name: "Twilio", Breaker: policy.Breaker{Consecutive: 1, Reset: 1500 * time.Millisecond}})
	tab := openTab(browser, t, "/", dashboard.Handler([]*policy.Guard{g}))
	testkit.Equal(t, "before any call", tab.text("article .badge")+": "+tab.text(".doing"), "Unused: No calls yet.")
	testkit.Equal(t, "buttons on a read-only page", tab.eval(`document.querySelectorAll("article button").length`), "0")
	tab.click("summary")

	// Failing on keeps it open, however late the next poll is.
	tab.await("[data-condition=open] .countdown", "Next probe in", func() { traffic.Call(g, "", traffic.ErrDown) })
	tab.await("article .badge", "Half-open")
	testkit.Equal(t, "title", tab.eval("document.title"), "1 half-open · holdfast")
	traffic.Call(g, "", nil)
	tab.await("article .badge", "Closed")
	testkit.Equal(t, "story", tab.text(".doing"), "Calls are going through.")
	tab.await(".past", "ago (a call succeeded). Calls: 0 saved")
	testkit.Equal(t, "details still open", tab.eval(`document.querySelector("details").open`), "true")
	testkit.Equal(t, "charts drawn", tab.eval(
		`["successes", "failures", "share", "p50", "p99"].every((c) => document.querySelector("path." + c).getBBox().width > 0)`), "true")
}

func buttons(browser context.Context, t *testing.T) {
	var log testkit.Log
	var barred atomic.Bool
	g := traffic.Crowd(t, 2)
	h := dashboard.Handler([]*policy.Guard{g}, dashboard.WithLogger(log.Logger()),
		dashboard.WithControls(func(*http.Request) (string, bool) { return "ana", !barred.Load() }))
	tab := openTab(browser, t, "/ops/circuits", http.StripPrefix("/ops/circuits", h))
	tab.click("summary")
	press := func(group int, action string) {
		tab.click(fmt.Sprintf("details[open] .buttons:nth-child(%d) [value=%s]", group, action))
		tab.click(proceed)
	}

	testkit.Equal(t, "the dialog after a double tap", tab.eval(
		`(["[value=force-open]", "#proceed"].forEach((s) => document.querySelector(s).click()), document.querySelector("dialog").open)`), "true")
	tab.click("#cancel")
	press(1, "force-open")
	tab.await("#census", "1 open1 closed")
	testkit.Equal(t, "outcome", tab.text("#outcome"), "Done. Force open: Crawler, host-0000.example")
	press(2, "force-closed")
	tab.await("#census", "2 forced closed")

	tab.do(chromedp.Focus(chromedp.CSS("details[open] .buttons:nth-child(2) [value=release]")), chromedp.KeyEvent(kb.Enter))
	tab.await("[open] "+proceed, "Release")
	tab.do(chromedp.KeyEvent(kb.Tab + kb.Enter))
	tab.await("#census", "2 closed")
	testkit.Equal(t, "focus after using the keyboard", tab.eval("document.activeElement.value"), "release")

	barred.Store(true)
	press(1, "force-open")
	tab.await("#outcome", "Not done (not authorised)")
	testkit.Equal(t, "state", g.Stats().State, policy.Closed)
	testkit.Equal(t, "uses logged", log.Count(`used" who=ana`), 3)
	testkit.Equal(t, "denials logged", log.Count(`denied" who=ana`), 1)
}

func namesStayText(browser context.Context, t *testing.T) {
	const name, key = `<img src=x onerror="alert(1)">&amp;`, `"><script>alert(2)</script>`
	g := rig.Guard(t, policy.Policy{Name: name, Breaker: traffic.HairTrigger})
	traffic.Call(g, key, traffic.ErrDown)
	for _, other := range []string{"__proto__", "txt.\u202eexe\xff", strings.Repeat("w", 260)} {
		traffic.Call(g, other, nil)
	}
	h := dashboard.Handler([]*policy.Guard{g}, allowAna)
	tab := openTab(browser, t, "/ops/", http.StripPrefix("/ops/", h), chromedp.EmulateViewport(320, 640))
	testkit.Equal(t, "name", tab.text(".name"), name)
	testkit.Equal(t, "key", tab.text(".key"), key)
	testkit.Equal(t, "unprintable key", tab.text("article:nth-child(3) .key"), `"txt.\u202eexe\xff"`)
	tab.click("summary")
	tab.click("[value=release]")
	testkit.Equal(t, "confirmation", tab.text("#subject"), name+", "+key)
	testkit.Equal(t, "elements made from names", tab.eval(`document.querySelectorAll(":is(main, dialog) :is(img, script)").length`), "0")
	tab.wantTextInsideCards()
}

func lostConnection(browser context.Context, t *testing.T) {
	var down atomic.Bool
	g := traffic.Crowd(t, 1)
	h := dashboard.Handler([]*policy.Guard{g})
	tab := openTab(browser, t, "/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		h.ServeHTTP(w, r)
	}), chromedp.EmulateViewport(320, 240))
	down.Store(true)
	tab.await("#lost", "Connection lost: no answer")
	testkit.Equal(t, "the notice is in view at the foot of a phone's page", tab.eval(
		`(scrollTo(0, 1e6), (({ top, bottom }) => top >= 0 && bottom <= innerHeight)(document.getElementById("lost").getBoundingClientRect()))`), "true")
	testkit.Equal(t, "title", tab.eval("document.title"), "Connection lost · holdfast")
	testkit.Equal(t, "the age of the figures is shown", strings.HasSuffix(tab.text("#feed"), " old"), true)
	traffic.Call(g, traffic.Host(0), traffic.ErrDown)
	down.Store(false)
	tab.await("#census", "1 open")
	testkit.Equal(t, "notice", tab.text("#lost"), "")

	tab.click("#freeze")
	testkit.Equal(t, "title while frozen", tab.eval("document.title"), "Frozen · holdfast")
	tab.click("#freeze")
	tab.await("#feed", "Live")
}

func thousandCircuits(browser context.Context, t *testing.T) {
	g := traffic.Crowd(t, 1000)
	traffic.Call(g, traffic.Host(700), traffic.ErrDown)
	traffic.Call(g, traffic.Host(900), traffic.ErrDown)
	wrongClock := chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{
			Source: "Date = class extends Date { constructor() { super(0) } static now() { return 0 } }",
		})
		return err
	})
	tab := openTab(browser, t, "/", dashboard.Handler([]*policy.Guard{g}), wrongClock)
	testkit.Equal(t, "census", tab.text("#census"), "2 in trouble2 open998 closed")
	testkit.Equal(t, "range", tab.text("#range"), "1–20 of 1,000 circuits")
	testkit.Equal(t, "first", tab.text(".key"), traffic.Host(700))
	tab.await(".countdown", "Next probe in 5")
	testkit.Equal(t, "the last minute", tab.text(".traffic b")+" "+tab.text(".rate b"), "2 50%")

	for _, want := range []string{"2 circuits", "1–20 of 1,000"} {
		tab.click("#census button")
		tab.await("#range", want)
	}

	// The card being read rises to the top, then falls to page 46.
	tab.click("article:nth-child(2) summary")
	tab.eval(`getSelection().selectAllChildren(document.querySelector("article:nth-child(2) .key"))`)
	for _, step := range []struct{ closes, position string }{{traffic.Host(700), "first"}, {traffic.Host(900), "last"}} {
		g.ForceClosed(step.closes)
		g.Release(step.closes)
		tab.await("article:"+step.position+"-child .key", traffic.Host(900))
		testkit.Equal(t, "selection", tab.eval("getSelection()"), traffic.Host(900))
		testkit.Equal(t, "focus", tab.eval(`document.activeElement.matches("details[open] summary")`), "true")
	}

	tab.click("#next")
	tab.await("#range", "21–40 of 1,000")
	tab.do(chromedp.SendKeys(chromedp.CSS("#filter"), "0543"))
	tab.await("article:only-child .key", traffic.Host(543))
}

func freeze(browser context.Context, t *testing.T) {
	g := traffic.Crowd(t, 30)
	traffic.Call(g, traffic.Host(7), traffic.ErrDown)
	tab := openTab(browser, t, "/", dashboard.Handler([]*policy.Guard{g}))
	tab.click("#freeze")
	tab.click("#next")
	tab.await("#range", "21–30 of 30")
	traffic.Call(g, traffic.Host(3), traffic.ErrDown)
	tab.click("#previous")
	tab.await("#range", "1–20 of 30")
	tab.do(chromedp.SendKeys(chromedp.CSS("#filter"), "is:open"))
	tab.await("article:only-child .key", traffic.Host(7))
	testkit.Equal(t, "census", tab.text("#census"), "1 in trouble1 open29 closed")
	copied := tab.eval(`(() => {
		getSelection().selectAllChildren(document.querySelector("article"));
		const clipboardData = new DataTransfer();
		document.dispatchEvent(new ClipboardEvent("copy", { clipboardData }));
		return clipboardData.getData("text/plain");
	})()`)
	for _, want := range []string{traffic.Host(7), "All calls: error of type", "\nTaken 20", tab.text("#feed")[:len("12:00:00 UTC")]} {
		if !strings.Contains(copied, want) {
			t.Errorf("no %q in %s", want, copied)
		}
	}
	tab.click("#freeze")
	tab.await("#range", "2 circuits")
}

func limitsAndFallbacks(browser context.Context, t *testing.T) {
	g := rig.Guard(t, policy.Policy{
		Name: "ZenRows", Timeout: policy.Timeout{Total: time.Minute},
		Schedule: []policy.Period{{Limit: &policy.Limit{Concurrency: 1, Queue: 1}}},
	})
	slow := policy.ContextWithTimeout(t.Context(), time.Hour) // or after 5 s the call would show as hanging
	for range 3 {
		go func() {
			_, _, _ = policy.DoWithFallback(slow, g,
				func(ctx context.Context) (int, error) { return 0, testkit.Sleep(ctx, time.Hour) },
				func(context.Context, error) (int, error) { return 0, nil })
		}()
	}
	tab := openTab(browser, t, "/", dashboard.Handler([]*policy.Guard{g}))
	tab.await(".tags", "Schedule 00:00–24:00 UTCNo breaker1 of 1 in flight1 queued")
	tab.await(".counters", "Retries0Retries denied0Retries held0Hedges0Refused by limits1Fallbacks1")
	testkit.Equal(t, "badge", tab.text("article .badge"), "Queueing")
}

func sharing(browser context.Context, t *testing.T) {
	server := miniredis.RunT(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()
	store := redisstore.New(client, redisstore.WithTimeout(3*time.Second))
	defer store.Close()
	g := rig.Guard(t, policy.Policy{Name: "G", Breaker: traffic.HairTrigger}, policy.WithStore(store))
	tab := openTab(browser, t, "/", dashboard.Handler([]*policy.Guard{g}, allowAna, dashboard.WithLogger(testkit.Quiet)))
	tab.click("summary")
	tab.await(".reach", "Acts on the whole fleet")
	press := func(action, reach, outcome string) {
		tab.click("[value=" + action + "]")
		tab.await("#reach", reach)
		tab.click(proceed)
		tab.await("#outcome", outcome)
	}

	traffic.Call(g, "", nil)
	tab.await("article .badge", "Closed")
	tab.awaitOnly(".tags", "Shared") // the page may have caught the call in flight
	press("release", "Acts on the whole fleet", "Done for the whole fleet. Release")

	server.SetError("ERR down")
	tab.await("article .badge", "Closed, degraded")
	tab.awaitOnly(".tags", "Not shared: using local state")
	press("force-open", "Acts on this instance now", "Only this instance has it")
}
