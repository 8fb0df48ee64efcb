// Resend sends one email through resend-go.
//
//	RESEND_API_KEY=re_... go run ./examples/resend FROM TO SUBJECT TEXT
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/resend/resend-go/v3"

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
	if len(args) != 4 {
		return errors.New("usage: resend FROM TO SUBJECT TEXT")
	}
	email := &resend.SendEmailRequest{From: args[0], To: []string{args[1]}, Subject: args[2], Text: args[3]}
	if err := presets.CheckResendEnv(); err != nil {
		return err
	}
	t, err := transport.New(presets.Resend(), opts...)
	if err != nil {
		return err
	}

	sent, err := newClient(t).Emails.SendWithContext(ctx, email) // plain Send takes no context
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, "sent", sent.Id)
	return err
}

// newClient has no retries to turn off: the SDK makes none.
func newClient(t *transport.Transport) *resend.Client {
	return resend.NewCustomClient(t.Client(), os.Getenv("RESEND_API_KEY"))
}
