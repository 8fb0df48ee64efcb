package transport_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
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
		"hedge wins":              {http.MethodGet, []leg{{200, 900 * ms}, {201, 10 * ms}}, leg{201, 110 * ms}},
		"first wins":              {http.MethodGet, []leg{{200, 150 * ms}, {201, 900 * ms}}, leg{200, 150 * ms}},
		"a read's 404 is final":   {http.MethodGet, []leg{{200, 900 * ms}, {404, 10 * ms}}, leg{404, 110 * ms}},
		"hedge fails":             {http.MethodGet, []leg{{200, 900 * ms}, {503, 10 * ms}}, leg{200, 900 * ms}},
		"first fails":             {http.MethodGet, []leg{{503, 150 * ms}, {201, 200 * ms}}, leg{201, 300 * ms}},
		"hedge meets its twin":    {http.MethodPut, []leg{{200, 900 * ms}, {409, 10 * ms}}, leg{200, 900 * ms}},
		"a 429 hides no attempt":  {http.MethodPut, []leg{{429, 900 * ms}, {502, 10 * ms}}, leg{502, 900 * ms}},
		"nor a write with no key": {http.MethodDelete, []leg{{200, 900 * ms}}, leg{200, 900 * ms}},
		"unsafe is not hedged":    {http.MethodPost, []leg{{200, 900 * ms}}, leg{200, 900 * ms}},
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
					req := testkit.Request(context.Background(), t, method, "https://vendor.test/", strings.NewReader(body))
					if method == http.MethodPut {
						req.Header.Set("Idempotency-Key", "k")
					}
					got := testkit.Do(tr.Client(), req)
					return got.Resp.StatusCode, got.Body, got.Err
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

func TestALoserThatIsResumingItsBodyIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Retry.HedgeAfter, cfg.Rules.Inspect = 100*time.Millisecond, readWhole
		var sent, resumes atomic.Int64
		tr := rig.Transport(t, cfg, transport.WithBase(testkit.Func(func(req *http.Request) (*http.Response, error) {
			resp := testkit.Reply(http.StatusOK, "whole", "Etag", `"v1"`, "Accept-Ranges", "bytes")
			switch {
			case req.URL.RawQuery == "": // it only earns the hedge
			case req.Header.Get("Range") != "":
				resumes.Add(1)
				return nil, testkit.Sleep(req.Context(), time.Hour)
			case sent.Add(1) == 1:
				time.Sleep(500 * time.Millisecond)
			default:
				resp.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
			}
			return resp, nil
		})))
		for range 10 {
			testkit.Must(t, testkit.Get(t.Context(), tr.Client(), rig.URL))
		}
		began := time.Now()
		_, body, err := testkit.Fetch(t.Context(), tr.Client(), http.MethodGet, rig.URL+"?raced", "")
		if took := time.Since(began); body != "whole" || took != 500*time.Millisecond || resumes.Load() != 1 {
			t.Errorf("got %q and %v after %v, with %d requests for the rest", body, err, took, resumes.Load())
		}
	})
}

func TestAQuickAnswerToAnotherCallDoesNotMakeAFirstSlowOneStuck(t *testing.T) {
	for _, l := range []layout{merged, separated} {
		synctest.Test(t, func(t *testing.T) {
			var puts atomic.Int64
			kit := l.build(t, presets.Default("api"), testkit.Func(func(req *http.Request) (*http.Response, error) {
				took := 20 * time.Millisecond
				if req.Method == http.MethodPut {
					puts.Add(1)
					took = 5 * time.Second
				}
				return testkit.Reply(http.StatusOK, ""), testkit.Sleep(req.Context(), took)
			}))
			go func() { _ = testkit.Get(t.Context(), kit.Client, rig.URL) }()
			if _, _, err := testkit.Fetch(t.Context(), kit.Client, http.MethodPut, rig.URL, ""); err != nil || puts.Load() != 1 {
				t.Errorf("%s: sent %d times, with error %v", l, puts.Load(), err)
			}
		})
	}
}

// A vendor that has been frozen answers all that is waiting as it thaws.
func TestTwoAttemptsThatAreAnsweredTogetherGiveAWholeBody(t *testing.T) {
	for range 100 {
		synctest.Test(t, func(t *testing.T) {
			r := warm(t, presets.Default("api"))
			thaw := time.Now().Add(3 * time.Second)
			r.SetVendor(picking(func(*http.Request) holdfasttest.Behavior {
				return holdfasttest.Answer(http.StatusOK, "whole").After(time.Until(thaw))
			}))
			_, body, err := r.Get(t.Context())
			testkit.Must(t, err)
			testkit.Equal(t, "body", body, "whole")
		})
	}
}

func TestTheErrorBodyOfASecondAttemptCanBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), holdfasttest.Healthy)
		testkit.Must(t, testkit.Do(r.Client(), keyedPost(t.Context(), t)).Err)
		var n atomic.Int32
		r.SetVendor(testkit.Func(func(req *http.Request) (*http.Response, error) {
			if n.Add(1) == 1 {
				return holdfasttest.Status(http.StatusConflict).After(5 * time.Second).RoundTrip(req)
			}
			resp := testkit.Reply(http.StatusUnprocessableEntity, "")
			resp.ContentLength = -1
			resp.Body = &tieBody{ctx: req.Context(), delay: 1500 * time.Millisecond, text: strings.NewReader("why"), done: func() {}}
			return resp, nil
		}))
		resp := testkit.Open(t, r.Client(), keyedPost(t.Context(), t))
		defer resp.Body.Close()
		if body, err := io.ReadAll(resp.Body); err != nil {
			t.Errorf("the body of the %d is %q, %v", resp.StatusCode, body, err)
		}
	})
}

func TestARequestThatMayBeSlowGetsNoSecondAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Rules.MayBeSlow = func(*http.Request) bool { return true }
		r, slow := warm(t, cfg), holdfasttest.NewVendor(healthy.After(20*time.Second))
		r.SetVendor(slow)
		testkit.Must(t, r.Try(t.Context()))
		testkit.Equal(t, "requests", slow.Requests(), 1)
	})
}

func TestAPanicInASecondAttemptReachesTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Default("api"))
		r.SetVendor(testkit.InTurn(healthy.After(10*time.Second), func(*http.Request, []byte) (*http.Response, error) { panic("boom") }))
		testkit.Equal(t, "the panic", conformance.PanicOf(func() { _ = r.Try(t.Context()) }), "boom")
	})
}
