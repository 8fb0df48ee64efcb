package holdfasttest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

func TestEachStepBeginsWhenTheOneBeforeEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		vendor := holdfasttest.NewVendor(
			holdfasttest.Healthy.For(2*time.Second), holdfasttest.Status(500).For(0), holdfasttest.Status(501).Times(0),
			holdfasttest.Status(502).Times(2), holdfasttest.Throttle(time.Millisecond).For(1500*time.Millisecond),
			holdfasttest.Status(404).For(100*time.Millisecond), holdfasttest.Status(503).For(time.Second),
		)
		var got []int
		for range 8 {
			status, _, _ := testkit.Fetch(t.Context(), &http.Client{Transport: vendor}, http.MethodGet, rig.URL, "")
			got = append(got, status)
			time.Sleep(time.Second)
		}
		testkit.Equal(t, "statuses", fmt.Sprint(got), "[200 200 502 502 429 503 200 200]")
		testkit.Equal(t, "requests", vendor.Requests(), 8)
	})
}

func TestTimesIsExactUnderConcurrentRequests(t *testing.T) {
	const times = 20_000
	vendor := holdfasttest.NewVendor(holdfasttest.Broken.Times(times))
	var broken atomic.Int64
	var senders sync.WaitGroup
	for range 8 {
		req := testkit.Request(t.Context(), t, http.MethodGet, rig.URL, nil)
		senders.Go(func() {
			for range times / 4 {
				_, err := vendor.RoundTrip(req)
				if err != nil {
					broken.Add(1)
				}
			}
		})
	}
	senders.Wait()
	testkit.Equal(t, "broken requests", broken.Load(), times)
}

func TestSeenKeepsARequestAsItCame(t *testing.T) {
	vendor := holdfasttest.NewVendor()
	req := testkit.Request(t.Context(), t, http.MethodPost, rig.URL, nil)
	for _, key := range []string{"first", "second"} {
		req.Header.Set("Idempotency-Key", key)
		testkit.Do(&http.Client{Transport: vendor}, req)
	}
	testkit.Equal(t, "the first key", vendor.Seen()[0].Header.Get("Idempotency-Key"), "first")
}

func TestWhatCountsAsADuplicate(t *testing.T) {
	for name, test := range map[string]struct {
		requests            []string // each is "method body key"
		ignoresKeys         bool
		effects, duplicates int
	}{
		"reads":               {[]string{"GET  ", "GET  "}, false, 0, 0},
		"different writes":    {[]string{"POST a ", "POST b "}, false, 2, 0},
		"the same write":      {[]string{"POST a ", "POST a "}, false, 2, 1},
		"with one key":        {[]string{"POST a k", "POST a k"}, false, 1, 0},
		"with a new key":      {[]string{"POST a k", "POST a l", "POST a k"}, false, 2, 1},
		"with an ignored key": {[]string{"POST a k", "POST a k"}, true, 2, 1},
		"a PUT":               {[]string{"PUT a ", "PUT a "}, false, 1, 0},
	} {
		vendor := holdfasttest.NewVendor(holdfasttest.Status(502).AfterActing())
		vendor.IgnoresKeys = test.ignoresKeys
		for _, line := range test.requests {
			words := strings.Split(line, " ")
			req := testkit.Request(t.Context(), t, words[0], rig.URL, strings.NewReader(words[1]))
			req.Header.Set("Idempotency-Key", words[2])
			testkit.Equal(t, "status", testkit.Do(&http.Client{Transport: vendor}, req).Resp.Status, "502 Bad Gateway")
		}
		testkit.Equal(t, name, [2]int{vendor.Effects(), vendor.Duplicates()}, [2]int{test.effects, test.duplicates})
	}
}

func TestErrorsAreLikeThoseOfRealSockets(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.ReadAll(r.Body); r.URL.Path == "/hang" {
			<-r.Context().Done()
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		_ = conn.(*net.TCPConn).SetLinger(0) // so that Close resets it
		_ = conn.Close()
	}))
	defer server.Close()
	describe := func(base http.RoundTripper, url string) string {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		if strings.HasSuffix(url, "/hang") {
			time.AfterFunc(300*time.Millisecond, cancel)
		}
		defer cancel()
		client := rig.Transport(t, transport.Config{Policy: policy.Policy{Name: "api"}}, transport.WithBase(base)).Client()
		_, _, err := testkit.Fetch(ctx, client, http.MethodPost, url, "payload")
		op, _ := errors.AsType[*net.OpError](err)
		errno, _ := errors.AsType[syscall.Errno](err)
		return fmt.Sprint(policy.NotSent(err), op != nil && op.Op == "dial", errno, errors.Is(err, context.Canceled))
	}
	for url, behavior := range map[string]holdfasttest.Behavior{
		closed.URL: holdfasttest.Refused, server.URL + "/reset": holdfasttest.Broken, server.URL + "/lost": holdfasttest.LostReply, server.URL + "/hang": holdfasttest.Hang,
	} {
		testkit.Equal(t, url, describe(holdfasttest.NewVendor(behavior), url), describe(server.Client().Transport, url))
	}
}

func TestFaultsInFrontOfARealBase(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	defer server.Close()
	vendor := holdfasttest.NewVendor(holdfasttest.Status(503).Share(0.3))
	vendor.Base = server.Client().Transport
	served := 0
	for i := range 200 {
		if _, body, _ := testkit.Fetch(t.Context(), &http.Client{Transport: vendor}, http.MethodPost, server.URL, fmt.Sprint(i)); body == fmt.Sprint(i) {
			served++
		}
	}
	if served < 120 || served > 160 || vendor.Effects() != served {
		t.Errorf("%d of 200 were served, with %d effects", served, vendor.Effects())
	}
}

func TestAWrongScriptSaysWhy(t *testing.T) {
	for want, wrong := range map[string]func(){
		"step 1 never ends": func() { holdfasttest.NewVendor(holdfasttest.Healthy, holdfasttest.Hang) },
		"step 2 is nil":     func() { holdfasttest.NewVendor(holdfasttest.Healthy.Times(1), nil) },
		"from 0 to 1":       func() { holdfasttest.Hang.Share(30) },
		"has no value":      func() { holdfasttest.Status(429, "Retry-After") }, //nolint:staticcheck // the mistake under test
	} {
		if got := fmt.Sprint(conformance.PanicOf(wrong)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
