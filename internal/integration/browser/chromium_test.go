package browser_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/holdfast/holdfast/internal/testkit"
)

// patience is how long a step may take on a busy machine.
const patience = time.Minute

// startBrowser returns the context of a headless browser that lasts as long as t.
func startBrowser(t *testing.T) context.Context {
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	i := slices.IndexFunc(names, func(name string) bool {
		_, err := exec.LookPath(name)
		return err == nil
	})
	if i < 0 {
		stop := t.Skipf
		if os.Getenv("CI") == "true" {
			stop = t.Fatalf
		}
		stop("this test needs a browser, and none of %v is on PATH", names)
	}
	opts := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(names[i]), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // it will not start as root otherwise
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, stopAllocator := chromedp.NewExecAllocator(context.Background(), opts...)
	t.Cleanup(stopAllocator)
	ctx, stopBrowser := chromedp.NewContext(ctx)
	t.Cleanup(stopBrowser)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// A tab is a page in the browser. Its test fails if the page throws, breaks its
// content security policy, loads again, or asks for any URL but its own.
type tab struct {
	*testing.T
	ctx context.Context
}

// openTab serves h at path and opens it, after the given steps.
func openTab(browser context.Context, t *testing.T, path string, h http.Handler, first ...chromedp.Action[chromedp.Void]) tab {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return openURL(browser, t, server.URL+path, first...)
}

// openURL opens an address on loopback, which may have a password and a query.
func openURL(browser context.Context, t *testing.T, address string, first ...chromedp.Action[chromedp.Void]) tab {
	place := func(address string) string {
		u, err := url.Parse(address)
		if err != nil {
			return address
		}
		return u.Host + u.Path
	}
	ctx, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)

	var mu sync.Mutex
	var faults []string
	loads := 0
	err := chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if place(e.Request.URL) != place(address) && !strings.HasPrefix(e.Request.URL, "data:") {
				faults = append(faults, "request for "+e.Request.URL)
			}
			if e.Type == network.ResourceTypeDocument {
				loads++
			}
		case *runtime.EventExceptionThrown:
			faults = append(faults, fmt.Sprintf("exception: %+v", e.ExceptionDetails.Exception))
		case *log.EventEntryAdded:
			if e.Entry.Source == "security" {
				faults = append(faults, e.Entry.Text)
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		testkit.Equal(t, "faults", strings.Join(faults, "\n"), "")
		testkit.Equal(t, "page loads", loads, 1)
	})
	page := tab{t, ctx}
	page.do(append(first, chromedp.Navigate(address))...)
	page.await("#feed", "Live")
	return page
}

func (t tab) do(steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		t.Fatal(err)
	}
}

func (t tab) click(selector string) {
	t.Helper()
	t.do(chromedp.Click(chromedp.CSS(selector)))
}

// eval returns the value of a JavaScript expression, as text.
func (t tab) eval(format string, args ...any) string {
	t.Helper()
	value, err := chromedp.Run(t.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// text returns the text of the first element that matches.
func (t tab) text(selector string) string {
	t.Helper()
	return t.eval("document.querySelector(%q)?.textContent", selector)
}

// wantTextInsideCards opens every card, and fails if any text crosses its border or the screen's.
func (t tab) wantTextInsideCards() {
	t.Helper()
	testkit.Equal(t, "text outside its card", t.eval(`[...document.querySelectorAll("article")].flatMap((card) => [false, true].flatMap((open) => {
		card.querySelector("details").open = open;
		const range = new Range(), edge = card.getBoundingClientRect().right;
		return [...card.querySelectorAll("*")].filter((e) => e.checkVisibility() && (range.selectNodeContents(e), range.getBoundingClientRect().right > edge));
	})).map((e) => e.textContent).at(-1) ?? ""`), "")
	testkit.Equal(t, "the page fits the screen", t.eval("document.documentElement.scrollWidth <= innerWidth"), "true")
}

// await waits until the first element that matches holds want, running each of
// meanwhile between looks.
func (t tab) await(selector, want string, meanwhile ...func()) {
	t.Helper()
	t.awaitMatch(strings.Contains, selector, want, meanwhile...)
}

// awaitOnly is await for an element that holds nothing else.
func (t tab) awaitOnly(selector, want string) {
	t.Helper()
	t.awaitMatch(func(text, want string) bool { return text == want }, selector, want)
}

func (t tab) awaitMatch(match func(text, want string) bool, selector, want string, meanwhile ...func()) {
	t.Helper()
	for deadline := time.Now().Add(patience); !match(t.text(selector), want); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s holds %q, want %q", selector, t.text(selector), want)
		}
		for _, f := range meanwhile {
			f()
		}
	}
}
