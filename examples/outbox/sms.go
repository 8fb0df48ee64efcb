package main

import (
	"context"
	"net/http"
	"os"

	"github.com/twilio/twilio-go"
	"github.com/twilio/twilio-go/client"
	api "github.com/twilio/twilio-go/rest/api/v2010"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// sent is the one state with no folder.
const sent = "sent"

// sendSMS returns the state that a is in afterwards, and the SDK's error.
func sendSMS(ctx context.Context, t *transport.Transport, a alert) (state string, err error) {
	httpClient := t.ClientFor(ctx)
	w := &witness{next: httpClient.Transport}
	httpClient.Transport = w

	account := os.Getenv("TWILIO_ACCOUNT_SID")
	c := &client.Client{Credentials: client.NewCredentials(account, os.Getenv("TWILIO_AUTH_TOKEN")), HTTPClient: httpClient}
	c.SetAccountSid(account)
	sdk := twilio.NewRestClientWithParams(twilio.ClientParams{Client: c})
	_, err = sdk.Api.CreateMessage(&api.CreateMessageParams{From: &a.From, To: &a.To, Body: &a.Text})

	switch status := w.status; {
	case !w.called, policy.NotSent(err):
		return pending, err
	case status/100 == 2:
		return sent, err
	case status == http.StatusUnauthorized, status == http.StatusTooManyRequests:
		return pending, err // the trouble is with the account, not this alert
	case status/100 == 4 && status != http.StatusRequestTimeout:
		return refused, err
	default:
		return unsure, err
	}
}

// A witness sees what the SDK's error leaves out: whether a request was made at
// all, and the status of an answer that the SDK could not parse.
type witness struct {
	next   http.RoundTripper
	called bool
	status int
}

func (w *witness) RoundTrip(req *http.Request) (*http.Response, error) {
	w.called = true
	resp, err := w.next.RoundTrip(req)
	if err == nil {
		w.status = resp.StatusCode
	}
	return resp, err
}
