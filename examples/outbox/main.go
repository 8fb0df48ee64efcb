// Outbox sends each line of its input as an SMS alert through twilio-go. Alerts
// wait in DIR while Twilio is down, and across restarts. None is lost, and none
// is sent twice.
//
//	echo "disk full" | TWILIO_ACCOUNT_SID=... TWILIO_AUTH_TOKEN=... go run ./examples/outbox DIR FROM TO
//
// It ends on an interrupt, or once its input has ended and either no alert is
// waiting or the trouble needs a person. It fails if it leaves any alert behind.
// Several runs may share DIR. An alert that may have gone out, or that Twilio
// turned down, is set aside:
//
//	go run ./examples/outbox -list DIR
//	go run ./examples/outbox -resend DIR ID   # the next run sends it
//	go run ./examples/outbox -drop DIR ID
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/outbox"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdin, os.Stdout, slog.Default())
	stop()
	if err != nil {
		log.Fatal(policy.Redact(err))
	}
}

func run(interrupt context.Context, args []string, in io.Reader, out io.Writer, log *slog.Logger, opts ...transport.Option) (err error) {
	command := ""
	switch n := len(args); {
	case n == 2 && args[0] == "-list", n == 3 && (args[0] == "-resend" || args[0] == "-drop"):
		command, args = args[0], args[1:]
		_, err = os.Stat(args[0]) //nolint:gosec // the user chooses the folder
	case n == 3:
		if err = presets.CheckTwilioEnv(); err == nil {
			err = os.MkdirAll(args[0], 0o700) //nolint:gosec // the user chooses the folder
		}
	default:
		err = errors.New("usage: outbox DIR FROM TO, with one alert on each line of the input; or -list DIR, -resend DIR ID, -drop DIR ID")
	}
	if err != nil {
		return err
	}
	twilio, err := transport.New(presets.TwilioAlerts(), append(opts, policy.WithLogger(log))...)
	if err != nil {
		return err
	}
	ctx, s := context.WithoutCancel(interrupt), &sender{twilio: twilio, log: log} // an interrupt must not cut a write short
	box, err := outbox.Open(ctx, filepath.Join(args[0], "outbox.db"), outbox.Config{Timeout: 70 * time.Second, Logger: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Shutdown(ctx)) }()
	alerts, err := outbox.Register(box, outbox.Kind[alert]{Name: "alert", Send: s.send, Workers: 1})
	if err != nil {
		return err
	}
	notImported := importFolders(ctx, args[0], alerts)
	defer func() { err = errors.Join(err, notImported) }() // one bad file must not hold up the others
	if command != "" {
		return manage(ctx, alerts, command, args[1:], out)
	}

	left, err := alerts.Stats(ctx)
	s.suspect = left.SetAside > 0
	if err = errors.Join(err, box.Start(ctx)); err == nil {
		err = enqueueLines(interrupt, in, alerts, args[1], args[2])
	}
	for ; err == nil; time.Sleep(100 * time.Millisecond) {
		if left, err = alerts.Stats(ctx); left.Waiting == 0 || interrupt.Err() != nil || s.stuck.Load() {
			break
		}
	}
	if err == nil && left.Waiting+left.SetAside > 0 {
		err = fmt.Errorf("alerts left in %s: %d waiting, %d set aside (see -list)", args[0], left.Waiting, left.SetAside)
	}
	return err
}

func manage(ctx context.Context, alerts *outbox.Queue[alert], command string, args []string, out io.Writer) error {
	if command == "-list" {
		for m, err := range alerts.SetAside(ctx) {
			if err == nil {
				_, err = fmt.Fprintf(out, "%d\t%s\t%s\t%q\t%q\t%s\n", m.ID, m.Enqueued.Format(time.RFC3339), m.Reason, m.Args.To, m.Args.Text, m.Detail)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	id, err := strconv.ParseInt(args[0], 10, 64)
	if err != nil {
		return fmt.Errorf("ID must be a number from -list, not %q", args[0])
	}
	if command == "-resend" {
		return alerts.Resend(ctx, id)
	}
	return alerts.Drop(ctx, id)
}
