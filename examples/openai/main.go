// Openai asks a model one question, through openai-go.
//
//	OPENAI_API_KEY=sk-... go run ./examples/openai MODEL PROMPT
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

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
		return errors.New("usage: openai MODEL PROMPT")
	}
	if err := presets.CheckOpenAIEnv(); err != nil {
		return err
	}
	t, err := transport.New(presets.OpenAI(), opts...)
	if err != nil {
		return err
	}

	client := newClient(t)
	answer, err := client.Chat.Completions.New(ctx, question(args[0], args[1]))
	if err != nil {
		return err
	}
	if len(answer.Choices) == 0 {
		return errors.New("the answer has no choices")
	}
	_, err = fmt.Fprintln(out, answer.Choices[0].Message.Content)
	return err
}

func newClient(t *transport.Transport) openai.Client {
	return openai.NewClient(option.WithHTTPClient(t.Client()), option.WithMaxRetries(0))
}

func question(model, prompt string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)}}
}
