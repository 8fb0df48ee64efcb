// Twilio sends one SMS through twilio-go.
//
//	TWILIO_ACCOUNT_SID=... TWILIO_AUTH_TOKEN=... go run ./examples/twilio [-alert] FROM TO TEXT
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/twilio/twilio-go"
	"github.com/twilio/twilio-go/client"
	api "github.com/twilio/twilio-go/rest/api/v2010"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		log.Fatal(policy.Redact(err))
	}
}

func run(ctx context.Context, args []string, out io.Writer, opts ...transport.Option) error {
	cfg := presets.Twilio()
	if len(args) > 0 && args[0] == "-alert" {
		// In a service, keep one transport of each kind: they share no circuit.
		cfg, args = presets.TwilioAlerts(), args[1:]
	}
	if len(args) != 3 {
		return errors.New("usage: twilio [-alert] FROM TO TEXT")
	}
	if err := presets.CheckTwilioEnv(); err != nil {
		return err
	}
	t, err := transport.New(cfg, opts...)
	if err != nil {
		return err
	}

	message, err := send(ctx, t, args[0], args[1], args[2])
	switch {
	case policy.NotSent(err):
		return fmt.Errorf("not sent, so safe to send again: %w", err)
	case err != nil:
		return fmt.Errorf("not confirmed, so look before sending again: %w", err)
	case message.Sid == nil:
		return errors.New("not confirmed: the answer has no message SID")
	}
	_, err = fmt.Fprintln(out, "queued", *message.Sid)
	return err
}

// newClient returns an SDK client whose requests run under ctx. The SDK takes no
// context, so make a client for each call; the state is all in t.
func newClient(ctx context.Context, t *transport.Transport) *twilio.RestClient {
	account := os.Getenv("TWILIO_ACCOUNT_SID")
	c := &client.Client{
		Credentials: client.NewCredentials(account, os.Getenv("TWILIO_AUTH_TOKEN")),
		HTTPClient:  t.ClientFor(ctx),
	}
	c.SetAccountSid(account) // or the path has an empty account
	return twilio.NewRestClientWithParams(twilio.ClientParams{Client: c})
}

func send(ctx context.Context, t *transport.Transport, from, to, text string) (*api.ApiV2010Message, error) {
	return newClient(ctx, t).Api.CreateMessage(&api.CreateMessageParams{From: &from, To: &to, Body: &text})
}
