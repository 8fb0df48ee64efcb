package transport_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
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

func observing(cfg transport.Config) transport.Config {
	cfg.Observe = true
	return cfg
}

func TestObservingSendsEachRequestOnceAsItIs(t *testing.T) {
	for _, l := range []layout{merged, separated} {
		for name, answer := range map[string]holdfasttest.Behavior{
			"503": holdfasttest.Answer(503, "<html>"), "429": holdfasttest.Status(429, "Retry-After", "5"), "no connection": noConnection,
			"slow": holdfasttest.Status(200).After(5 * time.Minute),
		} {
			synctest.Test(t, func(t *testing.T) {
				cfg := observing(everything())
				cfg.Retry.Hold, cfg.Retry.HedgeAfter, cfg.Limit = time.Minute, time.Second, policy.Limit{Rate: 1, Pause: true, Queue: -1}
				cfg.Rules.Sign, cfg.Rules.Mend = nil, func(*http.Response, []byte) []byte { return []byte("{}") }
				vendor := testkit.InTurn(answer)
				kit := l.build(t, cfg, vendor, func(*http.Request, error) (*http.Response, error) { return testkit.Reply(200, "spare"), nil })
				for i := range 40 {
					if i == 30 {
						kit.ForceOpen()
					}
					request := func() *http.Request {
						return testkit.Request(t.Context(), t, []string{http.MethodGet, http.MethodPost}[i%2], rig.URL, nil)
					}
					got, want := testkit.Do(kit.Client, request()), testkit.Do(&http.Client{Transport: answer}, request())
					if got.Body != want.Body || got.Took != want.Took || (got.Err == nil) != (want.Err == nil) {
						t.Fatalf("%s, %s: got %+v, want %+v", l, name, got, want)
					}
				}
				changed := slices.ContainsFunc(vendor.Seen(), func(a holdfasttest.Arrival) bool { return len(a.Header) > 0 || a.Body != nil })
				if s := kit.Stats(); len(vendor.Seen()) != 40 || changed || !s.Observing || s.Rejects < 10 || s.Fires != s.Successes+s.Failures+s.Ignored+s.Rejects {
					t.Errorf("%s, %s: %d requests, changed %t; %+v", l, name, len(vendor.Seen()), changed, s)
				}
			})
		}
	}
}

func TestObservingForetellsWhatTheKitDoes(t *testing.T) {
	for outage, opens := range map[time.Duration]bool{10 * time.Second: false, 45 * time.Second: true} {
		for _, observe := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				cfg := presets.Default("api")
				cfg.Observe = observe
				r, began := warm(t, cfg), time.Now()
				r.SetVendor(downFor(outage, unavailable))
				steadily(20, time.Minute, func() (int, string, error) { return r.Get(t.Context()) })
				// It takes a failed probe to open, and those come up to 2 s apart.
				opened, held := r.Events(policy.Opened), r.Events(policy.Holding)
				if len(held) != 1 || held[0].Observed != observe || (len(opened) > 0) != opens || (opens && (opened[0].Time.Sub(began)-31*time.Second).Abs() > time.Second) {
					t.Errorf("%v, observing %t: held %+v, and opened %+v", outage, observe, held, opened)
				}
				if marked := r.Log.Count(`msg="only observing: `); observe && (marked != r.Log.Count("\n") || r.Log.Count("ERROR") > 0 || r.Requests() != 1300) {
					t.Errorf("%d requests, and the log:\n%s", r.Requests(), &r.Log)
				}
			})
		}
	}
}

func TestObservingCountsAHangAndLetsItGoOn(t *testing.T) {
	for _, l := range []layout{merged, separated} {
		synctest.Test(t, func(t *testing.T) {
			kit := l.build(t, observing(presets.Default("api")), holdfasttest.Status(200).After(time.Hour))
			ctx, report := policy.ContextWithReport(t.Context())
			time.AfterFunc(31*time.Second, func() { testkit.Equal(t, "timeouts", kit.Stats().Timeouts, 1) })
			testkit.Must(t, testkit.Get(ctx, kit.Client, rig.URL))
			if c := report.Calls()[0]; c.Outcome != policy.CallSucceeded || !strings.Contains(c.String(), "would have been cut") || kit.Stats().Successes != 0 {
				t.Errorf("%s: got %v", l, report)
			}
		})
	}
}

func TestObserveIsSwitchedLive(t *testing.T) {
	g := rig.Guard(t, observing(rig.NoHold(presets.Default("db"))).Policy)
	runs := 0
	call := func() error {
		_, _, err := policy.DoWithFallback(t.Context(), g, func(context.Context) (int, error) { runs++; return 0, policy.Retryable(io.EOF) },
			func(_ context.Context, cause error) (int, error) { return 0, errors.Join(errors.ErrUnsupported, cause) })
		return err
	}
	for range 10 {
		if err := call(); !errors.Is(err, io.EOF) || errors.Is(err, errors.ErrUnsupported) {
			t.Fatalf("got %v", err)
		}
	}
	testkit.Must(t, g.Update(presets.Default("db").Policy))
	if err := call(); !errors.Is(err, policy.ErrOpen) || runs != 10 || g.Stats().Rejects != 6 {
		t.Errorf("got %v after %d runs; %+v", err, runs, g.Stats())
	}
}

func TestObservingKeepsNoResponseBack(t *testing.T) {
	for contentType, cfg := range map[string]transport.Config{"text/event-stream": presets.OpenAI(), "application/json": presets.OpenRouter()} {
		synctest.Test(t, func(t *testing.T) {
			cfg.Observe = true
			silent, _ := io.Pipe()
			r := rig.New(t, cfg, testkit.Func(func(*http.Request) (*http.Response, error) {
				return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {contentType}}, Body: silent, ContentLength: -1}, nil
			}))
			began := time.Now()
			resp, err := r.Client().Do(testkit.Request(t.Context(), t, http.MethodPost, rig.URL, nil))
			testkit.Must(t, err)
			if testkit.Must(t, resp.Body.Close()); time.Since(began) > 0 {
				t.Errorf("the headers of %s took %v", contentType, time.Since(began))
			}
		})
	}
}

func TestObservingWaitsForNoErrorBodyAndNoListener(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, observing(rig.NoHold(presets.Default("api"))), testkit.Func(func(*http.Request) (*http.Response, error) {
			silent, _ := io.Pipe()
			return &http.Response{StatusCode: http.StatusServiceUnavailable, Header: http.Header{}, Body: silent, ContentLength: -1}, nil
		}), policy.WithListener(func(policy.Event) { <-t.Context().Done() }))
		began := time.Now()
		for range 20 {
			resp, err := r.RoundTrip(testkit.Request(t.Context(), t, http.MethodPost, rig.URL, nil))
			testkit.Must(t, err)
			testkit.Must(t, resp.Body.Close())
		}
		testkit.Equal(t, "time taken", time.Since(began), 0)
		r.WantState(policy.Open)
	})
}

func TestObservingCountsTheGoodCallsThatWouldBeRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, observing(presets.Default("api")))
		r.SetVendor(downFor(40*time.Second, unavailable))
		steadily(5, 80*time.Second, func() (int, string, error) { return r.Get(t.Context()) })
		s := r.Stats()
		if o := s.Circuits[0].Outages[0]; s.Rejects != 249 || s.RejectsSucceeded != 200 || o.Refused != 249 || o.RefusedSucceeded != 200 || s.Health != policy.Working {
			t.Errorf("got %+v", s)
		}
	})
}

func TestObservingJudgesABodyAsItIsRead(t *testing.T) {
	cfg := presets.OpenRouter()
	cfg.Observe = true
	r := rig.New(t, cfg, holdfasttest.Answer(200, `{"error":{"code":502}}`, "Content-Type", "application/json"))
	if status, _, err := r.Post(t.Context()); status != 200 || r.Stats().Failures != 1 {
		t.Errorf("got %d, %v: %+v", status, err, r.Stats())
	}
}

// Sign still applies, so a redirect would take its credential to another host.
func TestObservingStillFollowsNoForbiddenRedirect(t *testing.T) {
	cfg := presets.Default("api")
	cfg.Observe, cfg.Rules.NoRedirects = true, true
	r := rig.New(t, cfg, holdfasttest.Answer(307, "", "Location", "https://other.test/"))
	_, _, _ = r.Post(t.Context())
	r.WantRequests(1)
}

func TestObservingDoesNotAwaitASlowErrorBodyForAJudge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, w := io.Pipe()
		r := rig.New(t, observing(presets.Resend()), testkit.Func(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusBadRequest, Header: http.Header{}, Body: slow, ContentLength: -1}, nil
		}))
		time.AfterFunc(time.Second, func() {
			_, _ = io.WriteString(w, "late")
			_ = w.Close()
		})
		began := time.Now()
		resp, err := r.RoundTrip(testkit.Request(t.Context(), t, http.MethodPost, rig.URL, nil))
		testkit.Must(t, err)
		defer resp.Body.Close()
		testkit.Equal(t, "wait for the headers", time.Since(began), 5*time.Millisecond)
		body, err := io.ReadAll(resp.Body)
		testkit.Must(t, err)
		testkit.Equal(t, "body", string(body), "late")
	})
}

func TestObservingJudgesAnErrorByItsBody(t *testing.T) {
	for name, c := range map[string]struct {
		cfg    transport.Config
		answer holdfasttest.Behavior
		want   policy.State
	}{
		"quota spent":      {presets.Resend(), holdfasttest.Answer(429, `{"name":"daily_quota_exceeded"}`), policy.Open},
		"a send-only key":  {presets.Resend(), holdfasttest.Answer(401, `{"name":"restricted_api_key"}`), policy.Closed},
		"too large to pay": {presets.OpenRouter(), holdfasttest.Answer(402, `{"error":{"code":402,"message":"fewer max_tokens"}}`), policy.Closed},
	} {
		for _, cfg := range []transport.Config{c.cfg, observing(c.cfg)} {
			synctest.Test(t, func(t *testing.T) {
				r := rig.New(t, cfg, c.answer)
				r.GetMany(10, 1)
				if got := r.Stats().State; got != c.want {
					t.Errorf("%s, observing %t: the circuit is %s", name, cfg.Observe, got)
				}
			})
		}
	}
}
