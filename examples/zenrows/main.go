// Zenrows prints one page, scraped through ZenRows with plain net/http.
//
//	ZENROWS_API_KEY=... go run ./examples/zenrows URL
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"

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
	if len(args) != 1 {
		return errors.New("usage: zenrows URL")
	}
	if err := presets.CheckZenRowsEnv(); err != nil {
		return err
	}
	t, err := transport.New(presets.ZenRows(), opts...)
	if err != nil {
		return err
	}
	return scrape(ctx, t, args[0], out)
}

// get leaves apikey out of the URL, which http.Client quotes in its errors. The
// transport adds the key on the way out.
func get(ctx context.Context, t *transport.Transport, target string) (*http.Response, error) {
	query := url.Values{"url": {target}}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://api.zenrows.com/v1/?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	return t.Client().Do(req)
}

func scrape(ctx context.Context, t *transport.Transport, target string, out io.Writer) error {
	resp, err := get(ctx, t, target)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("ZenRows answered %s", resp.Status)
	}
	_, err = io.Copy(out, resp.Body)
	return err
}
