// Github opens one issue, through go-github.
//
//	GITHUB_TOKEN=... go run ./examples/github OWNER REPOSITORY TITLE
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/google/go-github/v93/github"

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
	if len(args) != 3 {
		return errors.New("usage: github OWNER REPOSITORY TITLE")
	}
	if err := presets.CheckGitHubEnv(); err != nil {
		return err
	}
	t, err := transport.New(presets.GitHub(), opts...)
	if err != nil {
		return err
	}

	client, err := newClient(t)
	if err != nil {
		return err
	}
	issue, _, err := client.Issues.Create(ctx, args[0], args[1], github.CreateIssueRequest{Title: args[2]})
	if err == nil {
		_, err = fmt.Fprintln(out, "opened issue", issue.GetNumber())
	}
	return err
}

func newClient(t *transport.Transport) (*github.Client, error) {
	return github.NewClient(
		github.WithHTTPClient(t.Client()),
		github.WithAuthToken(os.Getenv("GITHUB_TOKEN")),
		github.WithDisableRateLimitCheck(), // or it refuses calls that could have waited a moment
	)
}
