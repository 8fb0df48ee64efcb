package outbox_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/twilio/twilio-go"
	"github.com/twilio/twilio-go/client"
	api "github.com/twilio/twilio-go/rest/api/v2010"

	"github.com/holdfast/holdfast/outbox"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

type SMS struct{ From, To, Text string }

var (
	ctx    = context.Background()
	t, _   = transport.New(presets.Twilio())
	pool   *pgxpool.Pool
	alerts *outbox.Queue[SMS]
)

func newClient(ctx context.Context, t *transport.Transport) *twilio.RestClient {
	account := os.Getenv("TWILIO_ACCOUNT_SID")
	c := &client.Client{Credentials: client.NewCredentials(account, os.Getenv("TWILIO_AUTH_TOKEN")), HTTPClient: t.ClientFor(ctx)}
	c.SetAccountSid(account)
	return twilio.NewRestClientWithParams(twilio.ClientParams{Client: c})
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	box, err := outbox.Open(ctx, "outbox.db", outbox.Config{})
	check(err)
	alerts, err := outbox.Register(box, outbox.Kind[SMS]{Name: "alert", Send: func(ctx context.Context, m SMS) error {
		_, err := newClient(ctx, t).Api.CreateMessage(&api.CreateMessageParams{From: &m.From, To: &m.To, Body: &m.Text})
		return err
	}})
	check(err)
	check(box.Start(ctx))
	defer func() { check(box.Shutdown(context.Background())) }()

	_, err = alerts.Enqueue(ctx, SMS{"+15005550006", "+447700900123", "Match in case 4711"}, outbox.Key("case-4711"))
	check(err)
}

func ExampleKind() {
	var kind outbox.Kind[SMS]
	kind.Ask = func(ctx context.Context, m SMS, since time.Time) (bool, error) {
		sent, err := newClient(ctx, t).Api.ListMessage(&api.ListMessageParams{From: &m.From, To: &m.To})
		for _, s := range sent {
			if s.Body != nil && *s.Body == m.Text && s.DateCreated != nil { // each text names its case
				// Last week's alert about the case is not this one. The minute is for clocks that differ.
				if at, err := time.Parse(time.RFC1123Z, *s.DateCreated); err != nil || at.After(since.Add(-time.Minute)) {
					return err == nil, err
				}
			}
		}
		return false, err
	}
}

func ExampleQueue_SetAside() {
	for m, err := range alerts.SetAside(ctx) {
		check(err)
		fmt.Println(m.ID, m.Reason, m.Detail)
		if m.Reason == outbox.Expired {
			check(alerts.Drop(ctx, m.ID))
		}
	}
}

func ExampleQueue_Waiting() {
	for m, err := range alerts.Waiting(ctx) {
		check(err)
		fmt.Println(m.ID, m.Detail, m.Next, m.Behind)
	}
}

func ExampleQueue_ResendAll() {
	resent, err := alerts.ResendAll(ctx, func(m outbox.Message[SMS]) bool { return m.Reason == outbox.Refused })
	check(err)
	fmt.Println(resent)
}

func ExampleInOrder() {
	var sms SMS
	_, err := alerts.Enqueue(ctx, sms, outbox.InOrder("customer-7"))
	check(err)
}

func ExampleQueue_EnqueueTx() {
	var sms SMS
	check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "UPDATE cases SET matched = true WHERE id = 4711"); err != nil {
			return err
		}
		_, err := alerts.EnqueueTx(ctx, tx, sms)
		return err
	}))
}

func ExampleAttach() {
	riverConfig := &river.Config{Workers: river.NewWorkers(), Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 10}}}
	riverConfig.RescueStuckJobsAfter = 3 * time.Minute
	riverClient, err := river.NewClient(riverpgxv5.New(pool), riverConfig)
	check(err)
	box, err := outbox.Attach(riverClient, riverConfig, outbox.Config{})
	check(err)
	check(box.Shutdown(ctx)) // once the River client has stopped
}
