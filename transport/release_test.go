package transport_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func (s *scene) wantNothingHeld() {
	s.Helper()
	synctest.Wait()
	stats := s.Stats()
	if unsettled := stats.Fires - stats.Successes - stats.Failures - stats.Ignored - stats.Rejects; unsettled != 0 {
		s.Errorf("%d calls are unsettled", unsettled)
	}
	for _, circuit := range stats.Circuits {
		if circuit.Limit.InFlight != 0 {
			s.Errorf("%d places are held", circuit.Limit.InFlight)
		}
	}
}

func TestRefusedRequestHasItsBodyClosed(t *testing.T) {
	echo := func(req *http.Request, _ error) (*http.Response, error) {
		body, err := io.ReadAll(req.Body)
		return testkit.Reply(http.StatusOK, string(body)), err
	}
	for name, test := range map[string]struct {
		refuse func(*scene)
		want   error
	}{
		"circuit open":  {func(s *scene) { s.ForceOpen() }, policy.ErrOpen},
		"limit reached": {func(s *scene) { s.open(s.Context(), "/stall") }, policy.ErrLimit},
	} {
		for kind, fallback := range map[string]transport.FallbackFunc{"no fallback": nil, "declined": decline, "served": echo} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				everyWay(t, func(s *scene) {
					cfg := presets.Default("api")
					cfg.Limit = policy.Limit{Concurrency: 1, Queue: -1}
					s.start(cfg, byPath, fallback)
					test.refuse(s)
					body := &testkit.Body{Reader: strings.NewReader("payload")}
					resp, err := s.Do(testkit.Request(s.Context(), s, http.MethodPost, s.server.URL+"/200", body))
					if kind != "served" {
						if !errors.Is(err, test.want) || !policy.NotSent(err) {
							s.Errorf("got %v", err)
						}
					} else if got, _ := io.ReadAll(resp.Body); string(got) != "payload" {
						s.Errorf("the fallback got %q", got)
					}
					conformance.WantClosedOnce(s.T, body)
				})
			})
		}
	}
}

func TestResponseThatIsNeverClosedHoldsNothing(t *testing.T) {
	everyWay(t, func(s *scene) {
		cfg := everything()
		cfg.Limit = policy.Limit{Concurrency: 1, Queue: -1}
		cfg.Rules.Judge = func(_ *http.Response, body []byte, v transport.Verdict) transport.Verdict {
			if string(body) != "answer" {
				s.Errorf("the rule saw %q", body)
			}
			return v
		}
		s.start(cfg, byPath, decline)
		s.server.Base.MaxConnsPerHost = 1
		var left []*http.Response
		for _, path := range []string{"/204", "/304", "/404", "/429", "/503"} {
			left = append(left, s.open(s.Context(), path))
			s.wantNothingHeld()
		}
		time.Sleep(time.Hour)
		for _, resp := range left[2:] {
			if body, err := io.ReadAll(resp.Body); string(body) != "answer" || err != nil {
				s.Errorf("an hour later the %d reads %q %v", resp.StatusCode, body, err)
			}
		}
		if n := s.server.Connections.Load(); n != 2 { // the 503s retire the first
			s.Errorf("%d connections", n)
		}
	})
}

func TestCancellingFreesAPlaceWithoutAClose(t *testing.T) {
	everyWay(t, func(s *scene) {
		s.start(everything(), byPath)
		for _, rt := range []http.RoundTripper{s.Transport, transport.Limit(s.Guard, nil)(s.server.Base)} {
			s.Transport = rt
			s.open(cancelledAfter(s.Context(), time.Second, nil), "/stall")
			time.Sleep(time.Second)
			s.wantNothingHeld()
		}
	})
}

func TestPanickingHookReachesTheCallerAndHoldsNothing(t *testing.T) {
	type rules = transport.Rules
	for name, test := range map[string]struct {
		path  string
		rules rules
	}{
		"NeedsKey":   {"/200", rules{NeedsKey: func(*http.Request) bool { panic("boom") }}},
		"Repeatable": {"/200", rules{Repeatable: func(*http.Request) bool { panic("boom") }}},
		"Sign":       {"/200", rules{Sign: func(*http.Request) error { panic("boom") }}},
		"Quota":      {"/200", rules{Quota: func(http.Header) transport.Quota { panic("boom") }}},
		"Inspect":    {"/200", rules{Inspect: func(*http.Response) transport.JudgeFunc { panic("boom") }}},
		"its judge": {"/200", rules{Inspect: func(*http.Response) transport.JudgeFunc {
			return func(*http.Response, []byte, transport.Verdict) transport.Verdict { panic("boom") }
		}}},
		"MayBeSlow":  {"/200", rules{MayBeSlow: func(*http.Request) bool { panic("boom") }}},
		"Subject":    {"/429", rules{Subject: func(*http.Request, []byte) string { panic("boom") }}},
		"Judge":      {"/429", rules{Judge: func(*http.Response, []byte, transport.Verdict) transport.Verdict { panic("boom") }}},
		"CheckRetry": {"/200", rules{CheckRetry: func(context.Context, *http.Response, error) (bool, error) { panic("boom") }}},
		"Backoff":    {"/503", rules{Backoff: func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { panic("boom") }}},
		"fallback":   {"/503", rules{}},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, func(s *scene) {
				cfg := everything()
				cfg.Rules = test.rules
				s.start(cfg, byPath)
				var bodies diary[*testkit.Body]
				s.stack = s.layout.build(s, cfg, testkit.Func(func(req *http.Request) (*http.Response, error) {
					resp, err := s.server.Base.RoundTrip(req)
					body := &testkit.Body{Reader: resp.Body}
					bodies.add(body)
					resp.Body = body
					return resp, err
				}), func(*http.Request, error) (*http.Response, error) { panic("boom") })
				upload := &testkit.Body{Reader: strings.NewReader("payload")}
				if v := conformance.PanicOf(func() {
					resp, _ := s.Do(testkit.Request(s.Context(), s, http.MethodPut, s.server.URL+test.path, upload))
					defer resp.Body.Close()
					_, _ = io.ReadAll(resp.Body)
				}); v != "boom" {
					s.Errorf("the caller recovered %v", v)
				}
				s.wantNothingHeld()
				conformance.WantClosedOnce(s.T, append(bodies.all(), upload)...)
			})
		})
	}
}

// errorList cannot be compared with ==.
type errorList []string

func (e errorList) Error() string { return strings.Join(e, ", ") }

func TestCarelessBaseGivesAnError(t *testing.T) {
	for want, base := range map[string]testkit.Func{
		"a length but no body": func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, ContentLength: 5}, nil
		},
		"body panicked": func(*http.Request) (*http.Response, error) {
			body := testkit.ReaderFunc(func([]byte) (int, error) { panic("boom") })
			return &http.Response{StatusCode: http.StatusNotFound, Body: io.NopCloser(body)}, nil
		},
		"one, two": func(*http.Request) (*http.Response, error) { return nil, errorList{"one", "two"} },
	} {
		k := merged.build(t, presets.Default("api"), base, decline)
		if _, _, err := testkit.Fetch(t.Context(), k.Client, http.MethodPost, "http://vendor.test/", ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPlaceIsFreedAfterAPanicThatCleaningUpRepeats(t *testing.T) {
	for name, test := range map[string]struct {
		adjust func(*transport.Config)
		body   io.ReadCloser
	}{
		"in a body's Read and Close": {func(c *transport.Config) { c.Rules.Inspect = readWhole }, struct{ io.ReadCloser }{}},
		"in a rule, as the call is counted": {func(c *transport.Config) {
			c.Breaker.Slow, c.Rules.Account = time.Millisecond, func(*http.Request) string { panic("rule") }
		}, http.NoBody},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.Default("api")
			cfg.Limit.Concurrency = 1
			test.adjust(&cfg)
			tr := rig.Transport(t, cfg, transport.WithBase(testkit.Func(func(*http.Request) (*http.Response, error) {
				time.Sleep(time.Second)
				return &http.Response{StatusCode: http.StatusOK, Body: test.body}, nil
			})))
			defer func() {
				if v, limit := recover(), tr.Stats().Circuits[0].Limit; v == nil || limit.InFlight != 0 {
					t.Errorf("a panic %s: recovered %v, with the limits at %+v", name, v, limit)
				}
			}()
			_ = testkit.Get(t.Context(), tr.Client(), rig.URL)
		})
	}
}
