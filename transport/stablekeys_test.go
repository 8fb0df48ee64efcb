package transport_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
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
