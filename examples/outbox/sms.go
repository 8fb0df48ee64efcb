package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/twilio/twilio-go"
	"github.com/twilio/twilio-go/client"
	api "github.com/twilio/twilio-go/rest/api/v2010"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// sent is the one state with no folder.
const sent = "sent"

// A reply is what came of one call of the SDK. The SDK's error is not kept: it
// holds the account's SID and phone numbers, and leaves out the status of an
// answer that it could not parse.
type reply struct {
	called     bool  // the SDK made a request
	err        error // the transport's
	status     int
	code       int // Twilio's own, for an error
	retryAfter time.Duration
}

func sendSMS(ctx context.Context, t *transport.Transport, a alert) reply {
	return call(ctx, t, func(sdk *api.ApiService) error {
		_, err := sdk.CreateMessage(&api.CreateMessageParams{From: &a.From, To: &a.To, Body: &a.Text})
		return err
	})
}

// probe asks Twilio something that is safe to ask any number of times.
func probe(ctx context.Context, t *transport.Transport) reply {
	return call(ctx, t, func(sdk *api.ApiService) error {
		_, err := sdk.PageMessage(&api.ListMessageParams{PageSize: new(1)}, "", "")
		return err
	})
}

func call(ctx context.Context, t *transport.Transport, use func(*api.ApiService) error) reply {
	httpClient := t.ClientFor(ctx)
	w := &witness{next: httpClient.Transport}
	httpClient.Transport = w

	account := os.Getenv("TWILIO_ACCOUNT_SID")
	c := &client.Client{Credentials: client.NewCredentials(account, os.Getenv("TWILIO_AUTH_TOKEN")), HTTPClient: httpClient}
	c.SetAccountSid(account)
	err := use(twilio.NewRestClientWithParams(twilio.ClientParams{Client: c}).Api)
	if problem, ok := errors.AsType[*client.TwilioRestError](err); ok {
		w.code = problem.Code
	}
	return w.reply
}

// state returns the state of the alert that got r.
func (r reply) state() string {
	switch {
	case r.accountTrouble(), policy.NotSent(r.err), r.status == http.StatusTooManyRequests:
		return pending
	case r.status/100 == 2:
		return sent
	case r.status/100 == 4 && r.status != http.StatusRequestTimeout:
		return refused
	default:
		return unsure
	}
}

// accountTrouble reports whether every alert would get r, until a person steps in.
func (r reply) accountTrouble() bool {
	return !r.called || r.status == http.StatusUnauthorized || r.status == http.StatusForbidden || r.status == http.StatusNotFound
}

func (r reply) String() string {
	switch {
	case !r.called:
		return "the SDK rejects the credentials"
	case r.err != nil:
		return policy.Redact(r.err).Error()
	default:
		return fmt.Sprintf("status %d, code %d", r.status, r.code)
	}
}

// A witness fills in a reply from below the SDK.
type witness struct {
	next http.RoundTripper
	reply
}

func (w *witness) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.next.RoundTrip(req)
	w.reply = reply{called: true, err: err}
	if err == nil {
		w.status, w.retryAfter = resp.StatusCode, retryAfter(resp.Header.Get("Retry-After"))
	}
	return resp, err
}

func retryAfter(value string) time.Duration {
	if when, err := http.ParseTime(value); err == nil {
		return time.Until(when)
	}
	seconds, _ := strconv.ParseInt(value, 10, 32) // zero if there is none
	return time.Duration(seconds) * time.Second
}
