// Webhooks tells each customer of its orders, by signed webhooks that arrive in order. An order
// and its webhook are stored in one transaction, so neither exists without the other. A customer
// whose endpoint is dead delays no other, and gets everything once it is back.
//
//	export DATABASE_URL=postgres://...
//	go run ./examples/webhooks add acme https://acme.example/hooks   # prints its signing secret
//	go run ./examples/webhooks order acme "2 anvils"
//	go run ./examples/webhooks serve                                 # any number may run
//	go run ./examples/webhooks list                                  # what is not delivered, and why
//	go run ./examples/webhooks resend acme                           # what is set aside
//
// To add a customer again changes its URL. Private addresses are refused, since a customer could
// otherwise reach into your network. To try it on your own machine, put -allow-private first.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/holdfast/holdfast/outbox"
	"github.com/holdfast/holdfast/policy"
)

const usage = "usage: webhooks [-allow-private] add CUSTOMER URL | order CUSTOMER ITEM | serve | list | resend CUSTOMER"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Getenv("DATABASE_URL"), os.Args[1:], os.Stdout, slog.Default())
	stop()
	if err != nil {
		log.Fatal(policy.Redact(err))
	}
}

func run(ctx context.Context, database string, args []string, out io.Writer, log *slog.Logger) (err error) {
	allowPrivate := len(args) > 0 && args[0] == "-allow-private"
	if allowPrivate {
		args = args[1:]
	}
	words := map[string]int{"add": 3, "order": 3, "serve": 1, "list": 1, "resend": 2}
	if len(args) == 0 || words[args[0]] != len(args) {
		return errors.New(usage)
	}
	if database == "" {
		return errors.New("set DATABASE_URL to the address of a Postgres database")
	}
	pool, err := pgxpool.New(ctx, database)
	if err != nil {
		return err
	}
	defer pool.Close()
	s, err := openShop(ctx, pool, allowPrivate, log)
	if err != nil {
		return err
	}
	defer func() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		// A webhook that is cut short is sent again by the next process.
		if closeErr := s.box.Shutdown(last); !errors.Is(closeErr, context.DeadlineExceeded) {
			err = errors.Join(err, closeErr)
		}
	}()

	var result any
	switch args[0] {
	case "add":
		result, err = s.addCustomer(ctx, args[1], args[2])
	case "order":
		result, err = s.placeOrder(ctx, args[1], args[2])
	case "resend":
		result, err = s.webhooks.ResendAll(ctx, func(m outbox.Message[event]) bool { return m.Args.Customer == args[1] })
	case "list":
		return errors.Join(list(out, s.webhooks.SetAside(ctx)), list(out, s.webhooks.Waiting(ctx)))
	case "serve":
		if err := s.box.Start(ctx); err != nil {
			return err
		}
		<-ctx.Done()
		return nil
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, result)
	return err
}

func list(out io.Writer, messages iter.Seq2[outbox.Message[event], error]) error {
	for m, err := range messages {
		if err != nil {
			return err
		}
		state := "waiting"
		if m.Reason != "" {
			state = string(m.Reason)
		}
		if _, err := fmt.Fprintf(out, "%d\t%q\torder %d\t%s\t%s\n", m.ID, m.Args.Customer, m.Args.Order, state, m.Detail); err != nil {
			return err
		}
	}
	return nil
}
