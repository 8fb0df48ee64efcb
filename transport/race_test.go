package transport_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

type countedBody struct {
	io.Reader
	closes *atomic.Int64
}

func (b countedBody) Close() error {
	b.closes.Add(1)
	return nil
}

func TestHedgeRace(t *testing.T) {
	type leg struct {
		status int
		after  time.Duration
	}
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		method string
		legs   []leg
		want   leg
	}{
		"hedge wins":             {http.MethodGet, []leg{{200, 900 * ms}, {201, 10 * ms}}, leg{201, 110 * ms}},
		"first wins":             {http.MethodGet, []leg{{200, 150 * ms}, {201, 900 * ms}}, leg{200, 150 * ms}},
		"a read's 404 is final":  {http.MethodGet, []leg{{200, 900 * ms}, {404, 10 * ms}}, leg{404, 110 * ms}},
		"hedge fails":            {http.MethodGet, []leg{{200, 900 * ms}, {503, 10 * ms}}, leg{200, 900 * ms}},
		"first fails":            {http.MethodGet, []leg{{503, 150 * ms}, {201, 200 * ms}}, leg{201, 300 * ms}},
		"hedge meets its twin":   {http.MethodPut, []leg{{200, 900 * ms}, {409, 10 * ms}}, leg{200, 900 * ms}},
		"a 429 hides no attempt": {http.MethodPut, []leg{{429, 900 * ms}, {502, 10 * ms}}, leg{502, 900 * ms}},
		"unsafe is not hedged":   {http.MethodPost, []leg{{200, 900 * ms}}, leg{200, 900 * ms}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var sent, answered, closed atomic.Int64
				cfg := presets.Default("api")
				cfg.Retry = policy.Retry{HedgeAfter: 100 * ms}
				tr := rig.Transport(t, cfg, transport.WithBase(holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
					if string(body) != "payload" {
						return testkit.Reply(200, ""), nil
					}
					leg := test.legs[sent.Add(1)-1]
					if err := testkit.Sleep(req.Context(), leg.after); err != nil {
						return nil, err
					}
					answered.Add(1)
					return &http.Response{StatusCode: leg.status, Body: countedBody{strings.NewReader("answer"), &closed}}, nil
				})))
				fetch := func(method, body string) (int, string, error) {
					return testkit.Fetch(context.Background(), tr.Client(), method, "https://vendor.test/", body)
				}
				for range 10 {
					_, _, _ = fetch(http.MethodGet, "") // these earn one hedge
				}
				start := time.Now()
				status, answer, err := fetch(test.method, "payload")
				if got := (leg{status, time.Since(start)}); got != test.want || answer != "answer" || err != nil {
					t.Errorf("got %v %q %v, want %v", got, answer, err, test.want)
				}
				if int(sent.Load()) != len(test.legs) || closed.Load() != answered.Load() {
					t.Errorf("%d sent, %d answered, %d closed", sent.Load(), answered.Load(), closed.Load())
				}
			})
		})
	}
}
