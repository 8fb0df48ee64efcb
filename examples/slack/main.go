// Slack posts one message, through slack-go. TO is a channel, or the URL of a webhook.
//
//	SLACK_BOT_TOKEN=xoxb-... go run ./examples/slack TO TEXT
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/slack-go/slack"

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
	if len(args) != 2 {
		return errors.New("usage: slack TO TEXT")
	}
	isWebhook := strings.HasPrefix(args[0], "https://")
	if err := presets.CheckSlackEnv(); err != nil && !isWebhook {
		return err
	}
	t, err := transport.New(presets.Slack(), opts...)
	if err != nil {
		return err
	}

	if isWebhook {
		err = notify(ctx, t, args[0], args[1])
	} else {
		_, _, err = newClient(t, os.Getenv("SLACK_BOT_TOKEN")).PostMessageContext(ctx, args[0], slack.MsgOptionText(args[1], true))
	}
	if err == nil {
		_, err = fmt.Fprintln(out, "posted")
	}
	return err
}

func newClient(t *transport.Transport, token string) *slack.Client {
	return slack.New(token, slack.OptionHTTPClient(t.Client()))
}

func notify(ctx context.Context, t *transport.Transport, webhook, text string) error {
	err := slack.PostWebhookCustomHTTPContext(ctx, webhook, t.Client(), &slack.WebhookMessage{Text: text})
	return policy.Redact(err) // http.Client quotes the URL, which is the secret
}
