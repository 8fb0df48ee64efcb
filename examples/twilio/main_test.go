package main

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/twilio/twilio-go/client"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	"github.com/holdfast/holdfast/holdfasttest"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

var sms = sdktest.Subject{
	Vendor: fake.Twilio,
	Preset: presets.Twilio,
	Call: func(ctx context.Context, t *transport.Transport) error {
		_, err := send(ctx, t, "+15005550006", "+15005550010", "hello")
		return err
	},
}

func TestProgram(t *testing.T) {
	for _, args := range [][]string{{"+1", "+2", "hi"}, {"-alert", "+1", "+2", "hi"}} {
		t.Setenv("TWILIO_ACCOUNT_SID", "AC123")
		t.Setenv("TWILIO_AUTH_TOKEN", "token")
		got := sms.Runs(t, run, "TWILIO_AUTH_TOKEN", "queued SM1", args...)
		if got.URL.Path != "/2010-04-01/Accounts/AC123/Messages.json" || got.Body != "Body=hi&From=%2B1&To=%2B2" {
			t.Errorf("sent %q to %s", got.Body, got.URL.Path)
		}
	}
}

func TestKitErrorsSurviveTheSDK(t *testing.T) { sms.ErrorsSurvive(t) }
func TestThrottledSMSIsRepeated(t *testing.T) { sms.RetriesThrottling(t) }
func TestRevokedTokenOpens(t *testing.T)      { sms.OpensOn(t, fake.Fail(http.StatusUnauthorized)) }

// A 429 is the one answer after which an SMS may go again.
func TestSMSRideOutAnOutage(t *testing.T) {
	sms.RidesOutAnOutage(t, fake.Fail(http.StatusTooManyRequests))
}

func TestNoDuplicateSMS(t *testing.T) {
	sms.SentOnce(t, sdktest.Faults{"reset": fake.Reset, "502": fake.BadGateway, "307": fake.RedirectToSelf})
}

func TestSDKErrorIsIntact(t *testing.T) {
	r := sms.Start(t)
	err := r.Call(fake.Reply(http.StatusBadRequest, `{"code":21211,"message":"Invalid To","status":400}`))
	if rest, ok := errors.AsType[*client.TwilioRestError](err); !ok || rest.Code != 21211 {
		t.Errorf("got %v, want Twilio's error 21211", err)
	}
	r.WantFailures(0)
}

func TestFetchIsRepeated(t *testing.T) {
	r := sms.Start(t)
	r.Script(fake.BadGateway, fake.Reset)
	if _, err := newClient(t.Context(), r.Transport).Api.FetchMessage("SM1", nil); err != nil {
		t.Fatal(err)
	}
	r.Want(3, 1)
}

func TestContextReachesTheRequest(t *testing.T) {
	r := sms.Start(t)
	ctx, cancel := context.WithCancel(t.Context())
	r.Script(func(x *fake.Exchange) {
		cancel()
		fake.Hang(x)
	})
	if err := sms.Call(ctx, r.Transport); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	r.WantFailures(0)
}

func TestUnclosedErrorBodiesHoldNothing(t *testing.T) {
	const calls = 20
	r := sms.Start(t)
	// The SDK stops reading where the JSON ends, and never closes the body.
	r.Always(fake.Reply(http.StatusBadRequest, `{"code":21211,"status":400}`+strings.Repeat(" ", 64<<10)))
	for range calls {
		if err := r.Call(); err == nil {
			t.Fatal("a 400 gave no error")
		}
	}
	conns := map[string]bool{}
	for _, request := range r.Requests() {
		conns[request.Conn] = true
	}
	if settled := r.Transport.Stats().Successes; len(conns) != 1 || settled != calls {
		t.Errorf("%d calls took %d connections and %d were settled", calls, len(conns), settled)
	}
}

func TestAlertsAreSuppressedWithOneWarning(t *testing.T) {
	alerts := sms
	alerts.Preset = presets.TwilioAlerts
	r := alerts.OpensOn(t, fake.Fail(http.StatusServiceUnavailable))
	if r.Log.Count("Twilio circuit open — suppressing SMS") != 1 {
		t.Errorf("want one warning in:\n%s", r.Log)
	}
}

// For these APIs the SDK resends a request whose error it cannot parse.
func TestUnreadableErrorIsNotResent(t *testing.T) {
	for name, answer := range map[string]fake.Step{
		"HTML":        fake.BadGateway,
		"empty":       fake.Reply(http.StatusBadGateway, ""),
		"other shape": fake.Reply(http.StatusBadGateway, `{"code":"upstream"}`),
		"cut short":   fake.Reply(http.StatusBadGateway, `{"code":1`, "Content-Length", "100"),
	} {
		t.Run(name, func(t *testing.T) {
			r := sms.Start(t)
			r.Script(fake.Processed(answer))
			_, err := newClient(t.Context(), r.Transport).Post("https://voice.twilio.com/v3/Transcriptions", nil, map[string]any{}, "v1.0")
			if problem, ok := errors.AsType[*client.RestErrorV1](err); !ok || problem.HttpStatusCode != http.StatusBadGateway {
				t.Errorf("got %v, want the SDK's error for a 502", err)
			}
			r.Want(1, 1)
		})
	}
}

func TestOneThrottledNumberHoldsNoOther(t *testing.T) {
	t.Setenv("TWILIO_ACCOUNT_SID", "AC123")
	t.Setenv("TWILIO_AUTH_TOKEN", "token")
	sdktest.Topics{Preset: presets.Twilio, Good: `{"sid":"SM1"}`, Call: func(ctx context.Context, t *transport.Transport, to string) error {
		_, err := send(ctx, t, "+15005550006", to, "hello")
		return err
	}}.StayApart(t, holdfasttest.Answer(http.StatusTooManyRequests, `{"code":60212,"status":429}`))
}
