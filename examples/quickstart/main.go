// Quickstart is the program in the README.
//
//	OPENAI_API_KEY=sk-... go run ./examples/quickstart
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func main() {
	t, err := transport.New(presets.OpenAI()) // make one for each vendor, and share it
	if err != nil {
		log.Fatal(err)
	}
	// Give the SDK holdfast's client, and turn the SDK's own retries off.
	client := openai.NewClient(option.WithHTTPClient(t.Client()), option.WithMaxRetries(0))

	models, err := client.Models.List(context.Background())
	if err != nil {
		log.Fatal(policy.Redact(err))
	}
	fmt.Println(len(models.Data), "models")
}
