package transport_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// The examples test this with the real SDKs.
func TestAnSDKsRetryIsRefusedOnlyIfItCouldDuplicate(t *testing.T) {
	type sdkCase struct {
		first     holdfasttest.Behavior
		method    string
		retryBody string
		pause     time.Duration
		tweak     func(*transport.Config)
		refused   bool
	}
	const post, lostBody = http.MethodPost, "a"
	lost, asIs := holdfasttest.Fail(io.EOF), func(*transport.Config) {}
	for name, c := range map[string]sdkCase{
		"a lost reply":                  {lost, post, lostBody, time.Second, asIs, true},
		"a 500":                         {holdfasttest.Status(500), post, lostBody, time.Second, asIs, true},
		"a 409":                         {holdfasttest.Status(409), post, lostBody, time.Second, asIs, false},
		"never sent":                    {holdfasttest.Refused, post, lostBody, time.Minute, asIs, false},
		"safe to repeat":                {lost, http.MethodPut, lostBody, time.Minute, asIs, false},
		"its first try never came here": {lost, post, "b", time.Second, asIs, false},
		"long after":                    {lost, post, lostBody, 3 * time.Minute, asIs, false},
		"retries are left to the SDK":   {lost, post, lostBody, time.Second, func(cfg *transport.Config) { cfg.Retry.Attempts = 1 }, false},
		"observing":                     {lost, post, lostBody, time.Second, func(cfg *transport.Config) { cfg.Observe = true }, false},
	} {
		for _, l := range []layout{merged, separated} {
			synctest.Test(t, func(t *testing.T) {
				cfg := presets.Default("api")
				c.tweak(&cfg)
				vendor := holdfasttest.NewVendor(c.first)
				kit := l.build(t, cfg, vendor)
				send := func(count, body string) error {
					req := testkit.Request(t.Context(), t, c.method, rig.URL, strings.NewReader(body))
					req.Header.Set("X-Stainless-Retry-Count", count)
					return testkit.Do(kit.Client, req).Err
				}
				cause := errors.Unwrap(send("0", lostBody))
				vendor.Play()
				time.Sleep(c.pause)
				err := send("1", c.retryBody)
				if (err != nil) != c.refused || policy.NotSent(err) || (c.refused && cause != nil && !errors.Is(err, cause)) {
					t.Errorf("%s, %s: the retry got %v", name, l, err)
				}
			})
		}
	}
}

func TestOneCredentialsDoubtRefusesNoOthersRetry(t *testing.T) {
	r := rig.New(t, presets.OpenAI(), holdfasttest.Status(http.StatusInternalServerError))
	for _, sent := range [][2]string{{"first", "0"}, {"second", "1"}, {"first", "1"}} {
		req := testkit.Request(t.Context(), t, http.MethodPost, rig.URL, strings.NewReader("{}"))
		req.Header.Set("Authorization", sent[0])
		req.Header.Set("X-Stainless-Retry-Count", sent[1])
		testkit.Do(r.Client(), req)
	}
	r.WantRequests(2)
}

func TestAnSDKsRetryIsRefusedAfterAnAnswerThatBroke(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) {
			resp := testkit.Reply(http.StatusOK, "{}")
			resp.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
			return resp, nil
		}))
		for _, count := range []string{"0", "1"} {
			req := testkit.Request(t.Context(), t, http.MethodPost, rig.URL, strings.NewReader("{}"))
			req.Header.Set("X-Stainless-Retry-Count", count)
			if err := testkit.Do(r.Client(), req).Err; !errors.Is(err, io.ErrUnexpectedEOF) || policy.NotSent(err) {
				t.Errorf("try %s got %v", count, err)
			}
		}
		r.WantRequests(1)
	})
}

// numbered sends a write as an SDK that counts its retries does.
func numbered(r *rig.Rig, retries string) testkit.Result {
	req := testkit.Request(r.T.Context(), r.T, http.MethodPost, rig.URL, strings.NewReader("{}"))
	req.Header.Set("X-Stainless-Retry-Count", retries)
	return testkit.Do(r.Client(), req)
}

func TestANewCallIsSentThoughOneJustLikeItIsInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), testkit.InTurn(holdfasttest.LostReply, healthy))
		numbered(r, "0")
		testkit.Must(t, numbered(r, "0").Err)
	})
}

func TestAnSDKIsToldNotToRetryWhatTheKitGaveUpOn(t *testing.T) {
	for status, want := range map[int]string{408: "false", 429: "false", 500: "false", 200: "", 409: ""} {
		synctest.Test(t, func(t *testing.T) {
			got := numbered(rig.New(t, presets.Default("api"), holdfasttest.Status(status)), "0")
			testkit.Must(t, got.Err)
			testkit.Equal(t, "X-Should-Retry with "+http.StatusText(status), got.Resp.Header.Get("X-Should-Retry"), want)
		})
	}
}

func TestAnSDKsRetryIsRefusedAfterAStreamWithNoContent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Rules.Inspect = readWhole
		cfg.Rules.FinalEvent = func(*http.Response) func([]byte) bool { return func([]byte) bool { return false } }
		r := rig.New(t, cfg, paced(1, keepAlive))
		numbered(r, "0")
		if err := numbered(r, "1").Err; !errors.Is(err, io.ErrUnexpectedEOF) || policy.NotSent(err) {
			t.Errorf("the retry got %v", err)
		}
		r.WantRequests(1)
	})
}
