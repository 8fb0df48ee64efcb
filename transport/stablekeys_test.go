package transport_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/internal/writecheck"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// keysSent makes each request, given as method, path and key, and returns the keys that Stripe got.
func keysSent(ctx context.Context, t *testing.T, requests ...[3]string) (keys []string, err error) {
	tr, err := transport.New(presets.Stripe(), transport.WithBase(holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		keys = append(keys, req.Header.Get("Idempotency-Key"))
		return testkit.Reply(200, "{}"), nil
	})))
	testkit.Must(t, err)
	for _, r := range requests {
		req := testkit.Request(t.Context(), t, r[0], "https://api.stripe.com"+r[1], nil)
		if r[2] != "" {
			req.Header.Set("Idempotency-Key", r[2])
		}
		resp, err := tr.ClientFor(ctx).Do(req)
		if err != nil {
			return keys, err
		}
		resp.Body.Close()
		testkit.Equal(t, "the caller's key", req.Header.Get("Idempotency-Key"), r[2])
	}
	return keys, nil
}

func TestKeysAreTheSameOnEveryRun(t *testing.T) {
	run := func(id, random string) []string {
		keys, err := keysSent(transport.ContextWithKey(t.Context(), id), t,
			[3]string{"POST", "/v1/charges", random}, [3]string{"POST", "/v1/charges", random}, // the SDK's own retry
			[3]string{"POST", "/v1/charges"}, [3]string{"POST", "/v1/refunds"},
			[3]string{"POST", "/v1/charges", "mine"}, [3]string{"GET", "/v1/charges"})
		testkit.Must(t, err)
		return keys
	}
	first, again, other := run("order-1", "1798891518000000000_ab-_C9"), run("order-1", "1798891519000000000_zzzzzz"), run("order-2", "")
	if !slices.Equal(first, again) || first[0] != first[1] || first[4] != "mine" || first[5] != "" {
		t.Errorf("one run sent %q, and the next %q", first, again)
	}
	testkit.Equal(t, "the key that stored work relies on", first[0], "e39d798765b1af40fbe05b0c362d635f")
	distinct := slices.Concat(first[1:4], other[:4])
	slices.Sort(distinct)
	testkit.Equal(t, "distinct keys", len(slices.Compact(distinct)), 7)
}

func TestWritesAreCheckedAndReportTheirKeys(t *testing.T) {
	var seen []writecheck.Write
	stop := errors.New("stop")
	ctx, report := policy.ContextWithReport(transport.ContextWithKey(t.Context(), "order-1"))
	ctx = writecheck.With(ctx, func(w writecheck.Write) error {
		if seen = append(seen, w); w.Key == "last" {
			return stop
		}
		return nil
	})
	keys, err := keysSent(ctx, t, [3]string{"GET", "/v1/charges"}, [3]string{"POST", "/v1/charges"},
		[3]string{"POST", "/oauth/token", "ignored"}, [3]string{"POST", "/v1/charges", "last"})
	if len(keys) != 3 || !errors.Is(err, stop) || !policy.NotSent(err) {
		t.Fatalf("sent %q, then got %v", keys, err)
	}
	const day = 24 * time.Hour
	if want := []writecheck.Write{{Key: keys[1], Stable: true, KeyLifetime: day}, {Key: "ignored"}, {Key: "last", KeyLifetime: day}}; !slices.Equal(seen, want) {
		t.Errorf("checked %v, want %v", seen, want)
	}
	for i, want := range []time.Duration{0, day, 0} {
		testkit.Equal(t, "KeyLifetime", report.Calls()[i].KeyLifetime, want)
	}
}

func TestTheCheckBeforeABodyStopsEveryKindOfWrite(t *testing.T) {
	refusal := errors.New("too late")
	for _, method := range []string{http.MethodPost, http.MethodPut} {
		var first, again error
		r := rig.New(t, presets.Default("api"), testkit.Func(func(req *http.Request) (*http.Response, error) {
			defer req.Body.Close()
			_, first = io.ReadAll(req.Body)
			body, err := req.GetBody() // as net/http does when a kept connection proves dead
			testkit.Must(t, err)
			defer body.Close()
			_, again = io.ReadAll(body)
			return testkit.Reply(http.StatusOK, ""), nil
		}))
		ctx := writecheck.BeforeBody(t.Context(), func() error { return refusal })
		testkit.Do(r.Client(), testkit.Request(ctx, t, method, "https://vendor.test/orders", strings.NewReader("a")))
		if !errors.Is(first, refusal) || !errors.Is(again, refusal) {
			t.Errorf("%s: the body gave %v, and its copy %v", method, first, again)
		}
	}
}

func TestSignSeesABodyThatIsCheckedBeforeItLeaves(t *testing.T) {
	cfg, signed := presets.Default("api"), []byte(nil)
	cfg.Rules.Sign = func(req *http.Request) error {
		if req.GetBody == nil {
			return errors.New("no GetBody")
		}
		body, err := req.GetBody()
		testkit.Must(t, err)
		defer body.Close()
		signed, err = io.ReadAll(body)
		return err
	}
	ctx := writecheck.BeforeBody(t.Context(), func() error { return nil })
	req := testkit.Request(ctx, t, http.MethodPost, "https://vendor.test/orders", io.NopCloser(strings.NewReader("a=b")))
	testkit.Must(t, testkit.Do(rig.New(t, cfg, healthy).Client(), req).Err)
	testkit.Equal(t, "what was signed", string(signed), "a=b")
}
