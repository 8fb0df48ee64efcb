package main

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slack-go/slack"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	"github.com/holdfast/holdfast/holdfasttest"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func init() { sdktest.OnlyEnv("SLACK_BOT_TOKEN", "xoxb-123") }

func posting(token string) func(context.Context, *transport.Transport) error {
	return func(ctx context.Context, t *transport.Transport) error {
		_, _, err := newClient(t, token).PostMessageContext(ctx, "C1", slack.MsgOptionText("Hi", true))
		return err
	}
}

var (
	post = sdktest.Subject{Vendor: fake.Slack, Preset: presets.Slack, Call: posting("xoxb-hidden")}
	hook = sdktest.Subject{Vendor: fake.Slack, Preset: presets.Slack, Call: func(ctx context.Context, t *transport.Transport) error {
		return notify(ctx, t, "https://hooks.slack.com/services/T1/B1/hidden", "Hi")
	}}
)

func notOK(code string) fake.Step {
	return fake.Reply(http.StatusOK, `{"ok":false,"error":"`+code+`"}`)
}

func TestProgram(t *testing.T) { post.Runs(t, run, "SLACK_BOT_TOKEN", "posted", "C1", "Hi") }

func TestKitErrorsSurviveTheSDK(t *testing.T) { post.ErrorsSurvive(t) }

func TestNothingIsPostedTwice(t *testing.T) {
	post.SentOnce(t, sdktest.Faults{"reset": fake.Reset, "internal_error": notOK("internal_error"), "307": fake.RedirectToSelf})
	hook.SentOnce(t, sdktest.Faults{"hook reset": fake.Reset, "hook 502": fake.BadGateway})
	post.RetriesThrottling(t)
}

func TestReadsAreRepeated(t *testing.T) {
	r := post.Start(t)
	r.Script(notOK("internal_error"))
	if _, err := newClient(r.Transport, "xoxb-1").GetConversationHistoryContext(t.Context(), &slack.GetConversationHistoryParameters{ChannelID: "C1"}); err != nil {
		t.Error(err)
	}
}

func TestWrongChannelIsNoFailure(t *testing.T) {
	r := post.Start(t)
	if problem, ok := errors.AsType[slack.SlackErrorResponse](r.Call(notOK("channel_not_found"))); !ok || problem.Err != "channel_not_found" {
		t.Errorf("got %v, want the SDK's error", problem)
	}
	r.WantFailures(0)
}

func TestRevokedTokenStopsNoOtherWorkspace(t *testing.T) {
	r := post.OpensOn(t, notOK("token_revoked"))
	if told := r.Call().Error() + r.Log.String(); strings.Contains(told, "hidden") {
		t.Errorf("the token is in %s", told)
	}
	r.Always(fake.OK)
	if err := posting("xoxb-other")(t.Context(), r.Transport); err != nil {
		t.Error(err)
	}
}

func TestWebhookPathStaysSecret(t *testing.T) {
	r := hook.OpensOn(t, fake.Reply(http.StatusNotFound, "no_service"))
	if told := r.Call().Error() + r.Log.String(); strings.Contains(told, "hidden") {
		t.Errorf("the path is in %s", told)
	}
}

func TestPagingWaitsOutARateLimit(t *testing.T) {
	for _, seconds := range []int{30, 60} {
		for _, readers := range []int{1, 10} {
			synctest.Test(t, func(t *testing.T) {
				limited := holdfasttest.Status(http.StatusTooManyRequests, "Retry-After", strconv.Itoa(seconds))
				reset := time.Now().Add(time.Duration(seconds) * time.Second)
				vendor := holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
					if time.Now().Before(reset) {
						return limited(req, body)
					}
					return holdfasttest.Answer(http.StatusOK, `{"ok":true,"messages":[{}]}`, "Content-Type", "application/json")(req, body)
				})
				client := newClient(rig.Transport(t, presets.Slack(), transport.WithBase(vendor)), "xoxb-1")
				var all sync.WaitGroup
				for range readers {
					all.Go(func() {
						page, err := client.GetConversationHistoryContext(t.Context(), &slack.GetConversationHistoryParameters{ChannelID: "C1", Cursor: "next"})
						if err != nil || len(page.Messages) != 1 {
							t.Errorf("one of %d readers told to wait %d s got %v", readers, seconds, err)
						}
					})
				}
				all.Wait()
			})
		}
	}
}

func TestOneThrottledChannelHoldsNoOther(t *testing.T) {
	sdktest.Topics{Preset: presets.Slack, Good: `{"ok":true}`, Call: func(ctx context.Context, t *transport.Transport, channel string) error {
		_, _, err := newClient(t, "xoxb-1").PostMessageContext(ctx, channel, slack.MsgOptionText("Hi", true))
		return err
	}}.StayApart(t, holdfasttest.Throttle(30*time.Second))
}

func TestAFilesRedirectIsFollowedWithoutTheToken(t *testing.T) {
	for target, token := range map[string]string{
		"https://files.slack.com/moved": "Bearer xoxb-1", "https://cdn.test/f": "",
		"https://edge.files.slack.com/f": "", "http://files.slack.com/f": "",
	} {
		vendor := holdfasttest.NewVendor(
			holdfasttest.Status(http.StatusFound, "Location", target).Times(1), holdfasttest.Status(http.StatusFound, "Location", "/again").Times(1),
			holdfasttest.Answer(http.StatusOK, "file"),
		)
		var file strings.Builder
		client := newClient(rig.Transport(t, presets.Slack(), transport.WithBase(vendor)), "xoxb-1")
		if err := client.GetFileContext(t.Context(), "https://files.slack.com/files-pri/T1-F1/a.txt", &file); err != nil || file.String() != "file" {
			t.Fatalf("%s: got %q and %v", target, file.String(), err)
		}
		for _, seen := range vendor.Seen()[1:] {
			if got := seen.Header.Get("Authorization"); got != token {
				t.Errorf("%s got the token %q", seen.URL, got)
			}
		}
	}
}
