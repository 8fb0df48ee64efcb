// Outbox sends each line of its input as an SMS alert through twilio-go. Alerts
// wait in DIR while Twilio is down, and across restarts. None is lost, and none
// is sent twice.
//
//	echo "disk full" | TWILIO_ACCOUNT_SID=... TWILIO_AUTH_TOKEN=... go run ./examples/outbox DIR FROM TO
//
// It ends on an interrupt, or once its input has ended and either no alert is
// pending or the trouble needs a person. It fails if it leaves any alert behind.
// An alert that may have gone out is left in DIR/unsure, and one that Twilio
// turned down in DIR/refused. To send one after all, move it to DIR/pending.
// Several runs may share DIR.
package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdin, slog.Default())
	stop()
	if err != nil {
		log.Fatal(policy.Redact(err))
	}
}

func run(ctx context.Context, args []string, in io.Reader, log *slog.Logger, opts ...transport.Option) error {
	if len(args) != 3 {
		return errors.New("usage: outbox DIR FROM TO, with one alert on each line of the input")
	}
	if err := presets.CheckTwilioEnv(); err != nil {
		return err
	}
	o, err := newOutbox(args[0], log, opts...)
	if err != nil {
		return err
	}
	defer o.box.close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	last, failed := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(last)
		if err := addLines(o, in, args[1], args[2]); err != nil {
			failed <- err
			stop()
		}
	}()
	err = errors.Join(o.serve(ctx, last), o.box.leftIn(unsure, refused))
	if err != nil || ctx.Err() != nil { // otherwise they are another run's
		err = errors.Join(err, o.box.leftIn(pending))
	}
	select {
	case inputErr := <-failed:
		return errors.Join(err, inputErr)
	default:
		return err
	}
}

func addLines(o *outbox, in io.Reader, from, to string) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, math.MaxInt) // it would stop at a long line, and lose those after it
	for lines.Scan() {
		if text := strings.TrimSpace(lines.Text()); text != "" {
			if err := o.add(alert{From: from, To: to, Text: text}); err != nil {
				return err
			}
		}
	}
	return lines.Err()
}
