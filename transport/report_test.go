package transport_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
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

func kindsOf(c policy.Call) string {
	var kinds []string
	for _, s := range c.Steps {
		kinds = append(kinds, s.Kind)
	}
	return strings.Join(kinds, " ")
}

func TestReportTellsWhatBecameOfACall(t *testing.T) {
	const never = time.Duration(-1)
	type vendors = []holdfasttest.Behavior
	var (
		status = holdfasttest.Status
		broken = holdfasttest.Fail(&net.OpError{Op: "read", Err: io.ErrUnexpectedEOF})
	)
	for name, test := range map[string]struct {
		method  string
		vendor  vendors
		outcome policy.Outcome
		effect  policy.Effect
		steps   string
		stop    string
		again   time.Duration
	}{
		"a read":             {"GET", vendors{status(200)}, "succeeded", "no", "attempt", "", never},
		"a write":            {"POST", vendors{status(201)}, "succeeded", "yes", "attempt", "", never},
		"a rejected write":   {"POST", vendors{status(400)}, "rejected", "no", "attempt", "", never},
		"a write, 503":       {"POST", vendors{status(503)}, "failed", "perhaps", "attempt", "not safe to repeat", never},
		"a write that hangs": {"POST", vendors{holdfasttest.Hang}, "failed", "perhaps", "attempt", "time ran out", never},
		"a retried read":     {"GET", vendors{broken, status(200)}, "succeeded", "no", "attempt backoff attempt", "", never},
		"a read, 500":        {"GET", vendors{status(500)}, "failed", "no", "attempt backoff attempt backoff attempt backoff attempt", "all its attempts", 0},
		"a long Retry-After": {"GET", vendors{status(503, "Retry-After", "120")}, "failed", "no", "attempt", "longer wait", 2 * time.Minute},
		"a short one":        {"POST", vendors{status(429, "Retry-After", "2"), status(200)}, "succeeded", "yes", "attempt retry-after attempt", "", never},
		"a final 429":        {"POST", vendors{status(429, "Retry-After", "45")}, "throttled", "no", "attempt", "too little time", 45 * time.Second},
		"doubt, then a 429":  {"PUT", vendors{broken, status(429, "Retry-After", "45")}, "throttled", "perhaps", "attempt backoff attempt", "too little time", never},
		"303, then a 429":    {"POST", vendors{status(303, "Location", "/done"), status(429, "Retry-After", "45")}, "throttled", "perhaps", "attempt attempt", "too little time", never},
		"a stuck read":       {"GET", vendors{holdfasttest.Hang, status(200)}, "succeeded", "no", "attempt attempt", "", never},
		"a write, 408":       {"POST", vendors{status(408)}, "failed", "perhaps", "attempt", "not safe to repeat", never},
	} {
		for _, l := range []layout{merged, separated} {
			t.Run(name+"/"+string(l), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					kit := l.build(t, presets.Default("api"), testkit.InTurn(test.vendor...), decline)
					ctx, report := policy.ContextWithReport(t.Context())
					_, _, _ = testkit.Fetch(ctx, kit.Client, test.method, rig.URL, "")
					calls := report.Calls()
					if len(calls) != 1 {
						t.Fatalf("got %v", report)
					}
					c := calls[0]
					if c.Outcome != test.outcome || c.Effect != test.effect || report.Effect() != test.effect || kindsOf(c) != test.steps ||
						!strings.Contains(c.Stop, test.stop) || (c.Stop == "") != (test.stop == "") {
						t.Errorf("got %v", report)
					}
					if wait, ok := report.TryAgain(); ok != (test.again != never) || (ok && wait != test.again) {
						t.Errorf("TryAgain gave %v, %t", wait, ok)
					}
				})
			})
		}
	}
}

func TestReportShowsWaitsRefusalsAndFallbacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit.Concurrency = 1
		r := rig.New(t, cfg, holdfasttest.Status(200).After(12*time.Second), transport.WithFallback(func(req *http.Request, cause error) (*http.Response, error) {
			if req.Method == http.MethodPost {
				return nil, cause
			}
			return testkit.Reply(200, "spare"), nil
		}))
		story := func(call func(context.Context) (int, string, error)) *policy.Report {
			ctx, report := policy.ContextWithReport(t.Context())
			_, _, _ = call(ctx)
			return report
		}
		r.Start(t.Context())
		testkit.Equal(t, "a queued call", story(r.Post).String(), `"api" POST /v1/REDACTED: succeeded after 24s (status 200); took effect: yes
  +0s waited 12s: queued for the limits
  +12s attempt took 12s: status 200`)

		time.Sleep(time.Hour)
		r.SetVendor(unavailable)
		testkit.Spread(4, 1, func() { _, _, _ = r.Post(t.Context()) })
		testkit.Equal(t, "a held call", story(r.Post).String(), `"api" POST /v1/REDACTED: failed after 1.01s (status 503); took effect: perhaps
  +0s waited 1s: held while the vendor was down (status 503)
  +1s attempt took 10ms: status 503
  stopped: the request is not safe to repeat
  in an outage of: POST /v1/REDACTED`)

		for r.Stats().State != policy.Open {
			_, _, _ = r.Post(t.Context())
		}
		refused := story(r.Post)
		testkit.Equal(t, "a refused call", refused.String(), `"api" POST /v1/REDACTED: failed after 0s (holdfast: circuit open); took effect: no
  stopped: the circuit was open`)
		if wait, ok := refused.TryAgain(); !ok || wait != time.Minute {
			t.Errorf("TryAgain gave %v, %t", wait, ok)
		}
		for range 2 {
			spare := story(r.Get)
			if _, ok := spare.TryAgain(); ok || !spare.Calls()[0].FellBack || spare.Calls()[0].Outcome != policy.CallFailed {
				t.Errorf("got %v", spare)
			}
			r.Guard().ForceOpen()
		}
	})
}

func TestReportOfABodyThatBreaks(t *testing.T) {
	r := rig.New(t, presets.Default("api"), holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) {
		resp := testkit.Reply(201, "")
		resp.Body = io.NopCloser(testkit.ReaderFunc(func([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }))
		return resp, nil
	}))
	ctx, report := policy.ContextWithReport(t.Context())
	_, _, _ = r.Post(ctx)
	if c := report.Calls()[0]; c.Outcome != policy.CallFailed || c.Effect != policy.EffectYes || c.Cause != "connection closed early" {
		t.Errorf("got %v", report)
	}
}

func TestReportIsBoundedAndHoldsNoSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Retry, cfg.Breaker = policy.Retry{Attempts: 100, Max: time.Millisecond, Budget: -1}, policy.Breaker{}
		r := rig.New(t, cfg, testkit.InTurn(holdfasttest.Status(200), holdfasttest.Fail(errors.New("dial SECRET"))))
		r.Log.Level.Set(slog.LevelDebug)
		outer, all := policy.ContextWithReport(policy.ContextWithTenant(t.Context(), "SECRET"))
		ctx, report := policy.ContextWithReport(outer)
		_, _, _ = r.Post(outer)
		for range 30 {
			_ = testkit.Get(ctx, r.Client(), "https://SECRET:SECRET@vendor.test/botSECRET/x?key=SECRET")
		}
		data, err := json.Marshal(all)
		testkit.Must(t, err)
		r.Log.Logger().Info("sent", "report", all)
		if text := all.String() + string(data) + r.Log.String(); strings.Contains(text, "SECRET") || len(data) > 64<<10 {
			t.Errorf("got %s", text)
		}
		if calls := all.Calls(); len(calls) != 16 || len(calls[0].Steps) != 24 || calls[0].Omitted != 199-24 {
			t.Errorf("got %v", all)
		}
		if all.Effect() != policy.EffectYes || report.Effect() != policy.EffectNo {
			t.Errorf("the effects are %s and %s", all.Effect(), report.Effect())
		}
		if r.Log.Count(`level=DEBUG msg="call ended"`) != 30 || r.Log.Count(`report.31.stop="it has used all its attempts"`) != 1 {
			t.Errorf("the log is:\n%s", &r.Log)
		}
	})
}

func TestReportOfAWriteUnderWayIsInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), healthy)
		ctx, report := policy.ContextWithReport(t.Context())
		go r.Post(ctx) //nolint:errcheck // the report tells
		synctest.Wait()
		testkit.Equal(t, "during", report.Effect(), policy.EffectPerhaps)
		time.Sleep(time.Second)
		testkit.Equal(t, "after", report.Effect(), policy.EffectYes)
	})
}

func TestReportOfDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), healthy)
		ctx, report := policy.ContextWithReport(t.Context())
		runs := 0
		_, _ = policy.Do(ctx, r.Guard(), func(ctx context.Context) (int, error) {
			if runs++; runs == 1 {
				return 0, policy.Throttled(io.EOF, time.Second)
			}
			return 0, r.Try(ctx)
		})
		if calls := report.Calls(); len(calls) != 2 || kindsOf(calls[0]) != "attempt retry-after attempt" || calls[0].Effect != policy.EffectYes || calls[1].Status != 200 {
			t.Errorf("got %v", report)
		}
	})
}

func TestAnyOneLayerReportsAWriteThatMayHaveTakenEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, presets.Default("api").Policy)
		for _, layer := range []transport.Layer{transport.Timeout(g), transport.Breaker(g, nil)} {
			ctx, report := policy.ContextWithReport(t.Context())
			var during policy.Effect
			base := testkit.Func(func(*http.Request) (*http.Response, error) {
				during = report.Effect()
				return nil, io.ErrUnexpectedEOF
			})
			_, _, _ = testkit.Fetch(ctx, &http.Client{Transport: transport.Chain(base, layer)}, http.MethodPost, rig.URL, "x")
			if during != policy.EffectPerhaps || report.Effect() != policy.EffectPerhaps {
				t.Errorf("got %s, and then %v", during, report)
			}
		}
	})
}

func TestReportNamesAnErrorUnderStatus200(t *testing.T) {
	for _, code := range []string{"fatal_error", "channel_not_found"} {
		kit := merged.build(t, presets.Slack(), testkit.Func(func(*http.Request) (*http.Response, error) {
			resp := testkit.Reply(http.StatusOK, `{"ok":false,"error":"`+code+`"}`)
			resp.Header.Set("Content-Type", "application/json")
			return resp, nil
		}))
		ctx, report := policy.ContextWithReport(t.Context())
		_, _, _ = testkit.Fetch(ctx, kit.Client, http.MethodPost, "https://slack.test/api/chat.postMessage", "")
		if text := report.String(); strings.Count(text, "error inside a successful response") != 2 {
			t.Errorf("%s: the call and its attempt should both say so:\n%s", code, text)
		}
	}
}

func TestTheReportsOfBothContextsGetACallOnce(t *testing.T) {
	r := rig.New(t, presets.Default("api"), holdfasttest.Healthy)
	outer, ofClient := policy.ContextWithReport(t.Context())
	for i, parent := range []context.Context{t.Context(), outer} {
		ctx, ofRequest := policy.ContextWithReport(parent)
		_, _, err := testkit.Fetch(ctx, r.ClientFor(outer), http.MethodPost, rig.URL, "order")
		testkit.Must(t, err)
		testkit.Equal(t, "calls of the request's report", len(ofRequest.Calls()), 1)
		testkit.Equal(t, "calls of the client's report", len(ofClient.Calls()), i+1)
	}
}

func TestAWritesEffectGoesByTheVerdict(t *testing.T) {
	for name, test := range map[string]struct {
		status  int
		verdict transport.Verdict
		want    policy.Effect
	}{
		"a dead credential":      {401, transport.Verdict{Outcome: transport.AccountFailure}, policy.EffectNo},
		"a 4xx that is a fault":  {424, transport.Verdict{Outcome: transport.Failure}, policy.EffectPerhaps},
		"a 4xx that may yet end": {409, transport.Verdict{Retry: transport.RetryIfRepeatable}, policy.EffectPerhaps},
	} {
		cfg := presets.Default("api")
		cfg.Rules.Judge = func(*http.Response, []byte, transport.Verdict) transport.Verdict { return test.verdict }
		ctx, report := policy.ContextWithReport(t.Context())
		_, _, _ = rig.New(t, cfg, holdfasttest.Status(test.status)).Post(ctx)
		testkit.Equal(t, name, report.Effect(), test.want)
	}
}

func TestAnErrorLateInAStreamLeavesAWriteInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, report := policy.ContextWithReport(t.Context())
		_, _, _ = rig.New(t, judgedByWord(), paced(1, someText, errorEvent)).Post(ctx)
		testkit.Equal(t, "effect", report.Effect(), policy.EffectPerhaps)
	})
}

func TestReportOfAReadUnderWayHasItsTimeSoFarAndNoEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, report := policy.ContextWithReport(t.Context())
		done := rig.New(t, presets.Default("api"), holdfasttest.Healthy.After(2*time.Second)).Start(ctx)
		time.Sleep(time.Second)
		if c := report.Calls()[0]; c.Outcome != policy.CallUnderWay || c.Took != time.Second || c.Effect != policy.EffectNo {
			t.Errorf("got %v", report)
		}
		testkit.Must(t, <-done)
	})
}

func TestMaskPathKeepsASecretOutOfReportsAndLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const secret = "users" // a word that the standard mask lets through
		cfg := presets.Default("api")
		cfg.Rules.MaskPath = func(path string) string { return strings.ReplaceAll(path, secret, "x") }
		r := rig.New(t, cfg, unavailable)
		r.Log.Level.Set(slog.LevelDebug)
		ctx, report := policy.ContextWithReport(t.Context())
		_, _, _ = testkit.Fetch(ctx, r.Client(), http.MethodPost, "https://vendor.test/v1/"+secret, "")
		if said := report.String() + r.Log.String(); strings.Contains(said, secret) || !strings.Contains(said, "POST /v1/") {
			t.Errorf("got %s", said)
		}
	})
}

// Such a body is judged only as the caller reads it, too late to prove that nothing was done.
func TestAnErrorUnder200LeavesTheEffectInDoubtWhileObserving(t *testing.T) {
	for _, code := range []string{"channel_not_found", "ratelimited", "invalid_auth", "internal_error"} {
		var told []string
		for _, observe := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				cfg := presets.Slack()
				cfg.Observe, cfg.Retry.Attempts = observe, 1
				r := rig.New(t, cfg, holdfasttest.Answer(http.StatusOK, `{"ok":false,"error":"`+code+`"}`, "Content-Type", "application/json"))
				ctx, report := policy.ContextWithReport(t.Context())
				_, _, err := testkit.Fetch(ctx, r.Client(), http.MethodPost, "https://slack.com/api/chat.postMessage", "channel=c")
				testkit.Must(t, err)
				c := report.Calls()[0]
				told = append(told, fmt.Sprint(c.Outcome, " ", c.Transient))
				if observe {
					testkit.Equal(t, code+": effect", c.Effect, policy.EffectPerhaps)
				}
			})
		}
		testkit.Equal(t, code, told[1], told[0])
	}
}

func TestAStreamThatEndsInARefusalIsReportedAsRejected(t *testing.T) {
	const events = `data: {"type":"content_block_delta"}` + "\n\nevent: error\n" + `data: {"type":"error","error":{"type":"invalid_request_error"}}` + "\n\n"
	r := rig.New(t, presets.Anthropic(), holdfasttest.Answer(http.StatusOK, events, "Content-Type", "text/event-stream"))
	ctx, report := policy.ContextWithReport(t.Context())
	_, _, err := testkit.Fetch(ctx, r.Client(), http.MethodPost, "https://api.anthropic.com/v1/messages", "{}")
	testkit.Must(t, err)
	if c := report.Calls()[0]; c.Outcome != policy.CallRejected || c.Effect != policy.EffectPerhaps {
		t.Errorf("the report says %v", c)
	}
}
