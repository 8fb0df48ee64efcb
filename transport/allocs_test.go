//go:build !race

package transport_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// derivingBase derives a context from the request's, as net/http does.
var derivingBase = testkit.Func(func(req *http.Request) (*http.Response, error) {
	_, cancel := context.WithCancel(req.Context())
	defer cancel()
	return testkit.Reply(http.StatusOK, "ok"), nil
})

func allocsOfCall(t *testing.T, rt http.RoundTripper, method string, getBody bool) float64 {
	payload := make([]byte, 1<<10)
	return testing.AllocsPerRun(200, func() {
		req, _ := http.NewRequest(method, "https://api.vendor.test/", nil)
		if method == http.MethodPost {
			req, _ = http.NewRequest(method, "https://api.vendor.test/", bytes.NewReader(payload))
		}
		if !getBody {
			req.GetBody = nil
		}
		resp, err := rt.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
	})
}

func TestAllocationsOfAHealthyCall(t *testing.T) {
	for _, c := range []struct {
		method  string
		getBody bool
		want    float64
	}{{http.MethodGet, false, 8}, {http.MethodPost, true, 11}, {http.MethodPost, false, 12}} {
		bare := allocsOfCall(t, derivingBase, c.method, c.getBody)
		if added := allocsOfCall(t, rig.Transport(t, presets.Default("api"), transport.WithBase(derivingBase)), c.method, c.getBody) - bare; added > c.want {
			t.Errorf("%s, GetBody %v: %v allocations added, want at most %v", c.method, c.getBody, added, c.want)
		}
	}
}

func TestSectionsThatAreOffAllocateNothing(t *testing.T) {
	full := rig.Transport(t, presets.Default("api"), transport.WithBase(derivingBase))
	g, rules := full.Guard(), new(transport.Rules)
	without := transport.Chain(derivingBase, transport.Breaker(g, rules), transport.Timeout(g), transport.Retry(g, rules))
	if with, without := allocsOfCall(t, full, http.MethodGet, false), allocsOfCall(t, without, http.MethodGet, false); with != without {
		t.Errorf("%v allocations with limits, hedging, keys and the attempt timeout off; %v without their layers", with, without)
	}
}

func TestARefusalAllocatesNothing(t *testing.T) {
	tr := rig.Transport(t, presets.Default("api"), transport.WithBase(derivingBase))
	tr.Guard().ForceOpen()
	req, _ := http.NewRequest(http.MethodGet, "https://api.vendor.test/", nil)
	for name, call := range map[string]func() error{
		"RoundTrip": func() error {
			_, err := tr.RoundTrip(req) //nolint:bodyclose // it is refused
			return err
		},
		"Do": func() error {
			_, err := policy.Do(context.Background(), tr.Guard(), func(context.Context) (int, error) { return 1, nil })
			return err
		},
	} {
		if err := call(); !errors.Is(err, policy.ErrOpen) {
			t.Fatalf("%s: %v, want a refusal", name, err)
		}
		if n := testing.AllocsPerRun(200, func() { _ = call() }); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func TestAllocationsOfDo(t *testing.T) {
	g := rig.Guard(t, policy.Policy{Name: "job", Timeout: policy.Timeout{Total: time.Minute}, Retry: policy.Retry{Attempts: 4}})
	work := func(context.Context) (int, error) { return 1, nil }
	if n := testing.AllocsPerRun(200, func() { _, _ = policy.Do(context.Background(), g, work) }); n > 4 {
		t.Errorf("%v allocations, want at most 4", n)
	}
}
