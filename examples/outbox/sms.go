package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/twilio/twilio-go"
	"github.com/twilio/twilio-go/client"
	api "github.com/twilio/twilio-go/rest/api/v2010"

	"github.com/holdfast/holdfast/outbox"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

type alert struct{ From, To, Text string }

// A sender sends one alert at a time. It has no Ask, because two alerts may read the same, and
// Twilio's log cannot tell them apart. So it risks as few as it can on a Twilio that is failing.
type sender struct {
	twilio  *transport.Transport
	log     *slog.Logger
	suspect bool // Twilio must answer a read before it gets another alert
	doubts  int  // in a row
	resume  time.Time
	stuck   atomic.Bool // the trouble needs a person
}

func (s *sender) send(ctx context.Context, a alert) error {
	if utf8.RuneCountInString(a.Text) > 1600 {
		return outbox.Reject(errors.New("it is longer than Twilio's 1,600 characters"))
	}
	if time.Now().Before(s.resume) {
		return outbox.NotYet(errors.New("sending is on hold"))
	}
	ctx, report := policy.ContextWithReport(ctx)
	account := os.Getenv("TWILIO_ACCOUNT_SID")
	c := &client.Client{Credentials: client.NewCredentials(account, os.Getenv("TWILIO_AUTH_TOKEN")), HTTPClient: s.twilio.ClientFor(ctx)}
	c.SetAccountSid(account)
	sdk := twilio.NewRestClientWithParams(twilio.ClientParams{Client: c}).Api
	if s.suspect {
		_, err := sdk.PageMessage(&api.ListMessageParams{PageSize: new(1)}, "", "")
		if _, s.suspect = report.TryAgain(); s.suspect {
			return err
		}
	}
	_, err := sdk.CreateMessage(&api.CreateMessageParams{From: &a.From, To: &a.To, Body: &a.Text})

	s.stuck.Store(false)
	switch calls := report.Calls(); {
	case report.Effect() == policy.EffectYes: // even if the answer was cut off
		s.doubts, err = 0, nil
	case report.Effect() == policy.EffectPerhaps:
		s.suspect = true
		if s.doubts++; s.doubts >= 3 {
			s.resume = time.Now().Add(15 * time.Minute)
			s.stuck.Store(true)
		}
	case len(calls) == 0, slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, calls[len(calls)-1].Status):
		// The SDK or Twilio rejects the account, as it would for every alert.
		s.resume, err = time.Now().Add(15*time.Minute), outbox.NotYet(err)
		s.stuck.Store(true)
		s.log.Error("sending is on hold: check the Twilio account and credentials", "calls", report)
	}
	return err
}
