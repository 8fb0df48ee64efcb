package main

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func init() { sdktest.OnlyEnv("GITHUB_TOKEN", "ghp_123") }

var issue = sdktest.Subject{Vendor: fake.GitHub, Preset: presets.GitHub, Call: func(ctx context.Context, t *transport.Transport) error {
	client, err := newClient(t)
	if err == nil {
		_, _, err = client.Issues.Create(ctx, "owner", "repo", github.CreateIssueRequest{Title: "Bug"})
	}
	return err
}}

func TestProgram(t *testing.T) {
	if got := issue.Runs(t, run, "GITHUB_TOKEN", "opened issue 1", "owner", "repo", "Bug"); got.Header.Get("Authorization") != "Bearer ghp_123" {
		t.Errorf("sent the headers %v", got.Header)
	}
}

func TestKitErrorsSurviveTheSDK(t *testing.T) { issue.ErrorsSurvive(t) }

func TestNoIssueIsOpenedTwice(t *testing.T) {
	issue.SentOnce(t, sdktest.Faults{"reset": fake.Reset, "502": fake.BadGateway})
}

func TestShortSecondaryLimitIsWaitedOut(t *testing.T) {
	r := issue.Start(t)
	r.MustCall(fake.Fail(http.StatusForbidden, "Retry-After", "1"))
	r.Want(2, 1)
}

func TestSpentRateLimit(t *testing.T) {
	r := issue.Start(t, func(cfg *transport.Config) { *cfg = presets.GitHub() })
	reset := strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)
	r.Always(fake.Fail(http.StatusForbidden, "X-Ratelimit-Remaining", "0", "X-Ratelimit-Reset", reset))
	for range 600 {
		err := r.Call()
		if _, limited := errors.AsType[*github.RateLimitError](err); !limited && !errors.Is(err, policy.ErrHeld) {
			t.Fatalf("got %v", err)
		}
	}
	if n, s := len(r.Requests()), r.Transport.Stats(); n > 20 || s.Successes+s.Failures > 0 {
		t.Errorf("%d requests, %d successes and %d failures", n, s.Successes, s.Failures)
	}
}

func TestASpentAllowanceForSBOMsStopsNoIssue(t *testing.T) {
	r := issue.Start(t, func(cfg *transport.Config) { *cfg = presets.GitHub() })
	reset := strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)
	r.Always(fake.Fail(http.StatusForbidden, "X-Ratelimit-Remaining", "0", "X-Ratelimit-Reset", reset, "X-Ratelimit-Resource", "dependency_sbom"))
	client, err := newClient(r.Transport)
	if err != nil {
		t.Fatal(err)
	}
	for range 20 {
		if _, _, err := client.DependencyGraph.GenerateSBOM(t.Context(), "owner", "repo"); err == nil {
			t.Fatal("got an SBOM")
		}
	}
	r.MustCall(fake.OK)
}

func TestOneBrokenOperationShutsOutNoOther(t *testing.T) {
	const broken = `{"data":null,"errors":[{"message":"Something went wrong while executing your query."}]}`
	sdktest.Topics{Preset: presets.GitHub, Good: `{"data":{"viewer":{}}}`, Call: func(ctx context.Context, t *transport.Transport, operation string) error {
		query := `{"query":"query ` + operation + ` { node(id: ` + strconv.Itoa(time.Now().Nanosecond()) + `) { id } }"}`
		_, _, err := testkit.Fetch(transport.ContextWithRepeat(ctx, true), t.Client(), http.MethodPost, "https://api.github.com/graphql", query)
		return err
	}}.StayApart(t, holdfasttest.Answer(http.StatusOK, broken, "Content-Type", "application/json"))
}
