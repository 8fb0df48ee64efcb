package outbox_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/outbox"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A message that was enqueued before a restart is sent after it.
func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "outbox")
	check(err)
	defer os.RemoveAll(dir)

	vendor := holdfasttest.NewVendor() // in place of the network
	api, err := transport.New(presets.Default("notes"), transport.WithBase(vendor))
	check(err)
	sent := make(chan string, 1)
	notes := outbox.Kind[string]{Name: "note", Send: func(ctx context.Context, text string) error {
		resp, err := api.ClientFor(ctx).PostForm("https://notes.example/v1/notes", url.Values{"text": {text}})
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("status %d", resp.StatusCode)
		}
		sent <- text
		return nil
	}}
	open := func() (*outbox.Box, *outbox.Queue[string]) {
		box, err := outbox.Open(ctx, filepath.Join(dir, "outbox.db"), outbox.Config{})
		check(err)
		queue, err := outbox.Register(box, notes)
		check(err)
		return box, queue
	}

	box, queue := open()
	_, err = queue.Enqueue(ctx, "hello")
	check(err)
	check(box.Shutdown(ctx))

	box, _ = open()
	check(box.Start(ctx))
	fmt.Println(<-sent, vendor.Effects())
	check(box.Shutdown(ctx))
	// Output: hello 1
}
