// Openrouter asks a model one question, through openai-go aimed at OpenRouter.
//
//	OPENROUTER_API_KEY=sk-or-... go run ./examples/openrouter [-stream] MODEL PROMPT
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
	ask := complete
	if len(args) > 0 && args[0] == "-stream" {
		ask, args = stream, args[1:]
	}
	if len(args) != 2 {
		return errors.New("usage: openrouter [-stream] MODEL PROMPT")
	}
	model, prompt := args[0], args[1]
	if err := presets.CheckOpenRouterEnv(); err != nil {
		return err
	}
	t, err := transport.New(presets.OpenRouter(), opts...)
	if err != nil {
		return err
	}

	if err := ask(ctx, newClient(t), question(model, prompt), out); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out)
	return err
}

func newClient(t *transport.Transport) openai.Client {
	return openai.NewClient(
		option.WithBaseURL("https://openrouter.ai/api/v1"),
		option.WithAPIKey(os.Getenv("OPENROUTER_API_KEY")),
		option.WithHTTPClient(t.Client()),
		option.WithMaxRetries(0),
	)
}

func question(model, prompt string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model:    model,
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
	}
}

func complete(ctx context.Context, c openai.Client, q openai.ChatCompletionNewParams, out io.Writer) error {
	answer, err := c.Chat.Completions.New(ctx, q)
	if err != nil {
		return err
	}
	// An error under status 200 is no error to the SDK. Its text can echo the prompt.
	problem := answer.JSON.ExtraFields["error"].Raw()
	if (problem != "" && problem != "null") || len(answer.Choices) == 0 || answer.Choices[0].FinishReason == "error" {
		return errors.New("OpenRouter answered 200 without a completion")
	}
	_, err = io.WriteString(out, answer.Choices[0].Message.Content)
	return err
}

func stream(ctx context.Context, c openai.Client, q openai.ChatCompletionNewParams, out io.Writer) error {
	chunks := c.Chat.Completions.NewStreaming(ctx, q)
	defer chunks.Close()
	for chunks.Next() {
		for _, choice := range chunks.Current().Choices {
			if _, err := io.WriteString(out, choice.Delta.Content); err != nil {
				return err
			}
		}
	}
	return chunks.Err()
}
