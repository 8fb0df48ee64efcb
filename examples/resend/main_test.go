package main

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/resend/resend-go/v3"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func sending(message *resend.SendEmailRequest) sdktest.Subject {
	return sdktest.Subject{
		Vendor: fake.Resend,
		Preset: presets.Resend,
		Call: func(ctx context.Context, t *transport.Transport) error {
			_, err := newClient(t).Emails.SendWithContext(ctx, message)
			return err
		},
	}
}

var email = sending(&resend.SendEmailRequest{From: "a@example.com", To: []string{"b@example.com"}, Text: "hello"})

func named(status int, name string) fake.Step {
	return fake.Reply(status, `{"name":"`+name+`","message":"`+name+`"}`)
}

func TestProgram(t *testing.T) {
	t.Setenv("RESEND_API_KEY", "re_123")
	got := email.Runs(t, run, "RESEND_API_KEY", "sent email_1", "a@example.com", "b@example.com", "Hi", "hello")
	if got.Header.Get("Authorization") != "Bearer re_123" {
		t.Errorf("sent the headers %v", got.Header)
	}
}

func TestKitErrorsSurviveTheSDK(t *testing.T) { email.ErrorsSurvive(t) }

func TestEmailsRideOutAnOutage(t *testing.T) {
	email.RidesOutAnOutage(t, fake.Processed(fake.BadGateway))
}

func TestNoDuplicateEmail(t *testing.T) {
	email.RepeatedUnderOneKey(t, sdktest.Faults{
		"reset":      fake.Reset,
		"502":        fake.BadGateway,
		"concurrent": named(http.StatusConflict, "concurrent_idempotent_requests"),
		"rate limit": named(http.StatusTooManyRequests, "rate_limit_exceeded"),
	})
	email.SentOnce(t, sdktest.Faults{
		"307":        fake.RedirectToSelf,
		"key misuse": named(http.StatusConflict, "invalid_idempotent_request"),
	})
}

func TestEmailBeyondTheUsualReplayLimit(t *testing.T) {
	large := sending(&resend.SendEmailRequest{Html: string(make([]byte, 200<<10))}) // six times that as JSON
	large.RepeatedUnderOneKey(t, sdktest.Faults{"502": fake.BadGateway})
}

func TestWritesThatTakeNoKeyAreSentOnce(t *testing.T) {
	domain := email
	domain.Call = func(ctx context.Context, t *transport.Transport) error {
		_, err := newClient(t).Domains.CreateWithContext(ctx, &resend.CreateDomainRequest{Name: "example.com"})
		return err
	}
	domain.SentOnce(t, sdktest.Faults{"reset": fake.Reset, "502": fake.BadGateway})
}

func TestSpentQuota(t *testing.T) {
	spent := named(http.StatusTooManyRequests, "daily_quota_exceeded")
	err := email.Start(t).Call(spent)
	if limit, ok := errors.AsType[*resend.RateLimitError](err); !ok || limit.Message != "daily_quota_exceeded" {
		t.Errorf("got %v, want the SDK's RateLimitError with Resend's message", err)
	}
	email.OpensOn(t, spent)
}
