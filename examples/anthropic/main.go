// Anthropic asks a model one question, through anthropic-sdk-go.
//
//	ANTHROPIC_API_KEY=sk-ant-... go run ./examples/anthropic MODEL PROMPT
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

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
		return errors.New("usage: anthropic MODEL PROMPT")
	}
	if err := presets.CheckAnthropicEnv(); err != nil {
		return err
	}
	t, err := transport.New(presets.Anthropic(), opts...)
	if err != nil {
		return err
	}

	client := newClient(t)
	answer, err := client.Messages.New(ctx, question(args[0], args[1]))
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, block := range answer.Content {
		text.WriteString(block.Text)
	}
	_, err = fmt.Fprintln(out, text.String())
	return err
}

func newClient(t *transport.Transport) anthropic.Client {
	return anthropic.NewClient(option.WithHTTPClient(t.Client()), option.WithMaxRetries(0))
}

func question(model, prompt string) anthropic.MessageNewParams {
	message := anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))
	return anthropic.MessageNewParams{Model: model, MaxTokens: 1024, Messages: []anthropic.MessageParam{message}}
}
