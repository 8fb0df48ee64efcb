package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	"github.com/holdfast/holdfast/holdfasttest"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const (
	key    = "zr-secret-key"
	target = "https://shop.example/?page=2&sort=price"
)

// page returns the subject, whose preset reads the key from the environment.
func page(t *testing.T) sdktest.Subject {
	t.Setenv("ZENROWS_API_KEY", key)
	return sdktest.Subject{
		Vendor: fake.ZenRows,
		Preset: presets.ZenRows,
		Call: func(ctx context.Context, t *transport.Transport) error {
			return scrape(ctx, t, target, io.Discard)
		},
	}
}

func TestProgram(t *testing.T) {
	query := page(t).Runs(t, run, "ZENROWS_API_KEY", "<html>page 1</html>", target).URL.Query()
	if query.Get("apikey") != key || query.Get("url") != target {
		t.Errorf("sent the query %v", query)
	}
}

func TestKitErrorsSurvive(t *testing.T) { page(t).ErrorsSurvive(t) }
func TestNoCreditOpens(t *testing.T)    { page(t).OpensOn(t, fake.Fail(http.StatusPaymentRequired)) }

func TestPagesRideOutAnOutage(t *testing.T) {
	page(t).RidesOutAnOutage(t, fake.Fail(http.StatusServiceUnavailable))
}

func TestNoPageIsPaidForTwice(t *testing.T) {
	page(t).SentOnce(t, sdktest.Faults{"reset": fake.Reset, "cut body": fake.CutBody, "307": fake.RedirectToSelf})
}

func TestExplicitRefusalsAreRepeated(t *testing.T) {
	r := page(t).Start(t)
	r.MustCall(fake.Fail(http.StatusTooManyRequests), fake.Fail(http.StatusInternalServerError))
	r.Want(3, 1)
}

func TestUnfetchableTargetIsNoFault(t *testing.T) {
	r := page(t).Start(t)
	if err := r.Call(fake.Fail(http.StatusUnprocessableEntity)); err == nil || !strings.Contains(err.Error(), "422") {
		t.Errorf("got %v, want the 422", err)
	}
	r.Want(1, 0)
	r.WantFailures(0)
}

func TestKeyStaysHidden(t *testing.T) {
	r := page(t).Start(t)
	var seen strings.Builder
	r.Script(fake.OK, fake.Fail(http.StatusUnauthorized))
	for range 2 {
		resp, err := get(t.Context(), r.Transport, target)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		fmt.Fprintf(&seen, "%+v\n", resp.Request)
	}
	fmt.Fprintf(&seen, "%+v\n", r.Call(fake.Reset))
	r.Close()
	for range 4 { // refused connections, and then an open circuit
		fmt.Fprintf(&seen, "%+v\n", r.Call())
	}
	seen.WriteString(r.Log.String())
	if text := seen.String(); strings.Contains(text, key) || !strings.Contains(text, "circuit opened") {
		t.Errorf("want an opened circuit and no key in:\n%s", text)
	}
}

func TestOneFailingSiteShutsOutNoOther(t *testing.T) {
	t.Setenv("ZENROWS_API_KEY", "key")
	preset := func() transport.Config {
		cfg := presets.ZenRows()
		cfg.Limit.Adaptive = false // or calls would queue for places
		return cfg
	}
	sdktest.Topics{Preset: preset, Good: "<html>", Call: func(ctx context.Context, t *transport.Transport, site string) error {
		resp, err := get(ctx, t, "https://"+site+".test/"+time.Now().Format("150405.000"))
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}}.StayApart(t, holdfasttest.Answer(http.StatusGatewayTimeout, `{"code":"CTX0002"}`))
}
