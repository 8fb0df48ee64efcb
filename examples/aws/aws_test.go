// Package aws_test checks how aws-sdk-go-v2 treats the kit's errors.
package aws_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// send makes one SDK call, with the SDK's retries on, and returns how many requests it made.
func send(ctx context.Context, rt http.RoundTripper, endpoint string) (requests int, err error) {
	client := sqs.New(sqs.Options{
		Region:       "us-east-1",
		BaseEndpoint: &endpoint,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, nil
		}),
		Retryer: retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond),
		HTTPClient: &http.Client{Transport: testkit.Func(func(req *http.Request) (*http.Response, error) {
			requests++
			return rt.RoundTrip(req)
		})},
	})
	_, err = client.SendMessage(policy.ContextWithTenant(ctx, "shop"), &sqs.SendMessageInput{QueueUrl: &endpoint, MessageBody: new("hello")})
	return requests, err
}

func TestTheSDKDoesNotRepeatARefusal(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()
	use := func(tr *transport.Transport, calls int) {
		for range calls {
			_, _ = send(t.Context(), tr, server.URL)
		}
	}
	open, held := rig.Transport(t, presets.Default("sqs")), rig.Transport(t, presets.Default("sqs"))
	open.Guard().ForceOpen()
	use(held, 5)
	slow := presets.Default("sqs")
	slow.Limit = policy.Limit{Rate: 0.001, Burst: 1, Queue: -1}
	limited := rig.Transport(t, slow)
	use(limited, 1)

	for want, tr := range map[error]*transport.Transport{policy.ErrOpen: open, policy.ErrHeld: held, policy.ErrLimit: limited} {
		if requests, err := send(t.Context(), tr, server.URL); requests != 1 || !errors.Is(err, want) || !policy.NotSent(err) {
			t.Errorf("want %v once; got %d requests and %v", want, requests, err)
		}
	}
}

func TestTheSDKRepeatsOtherErrors(t *testing.T) {
	broken := testkit.Func(func(*http.Request) (*http.Response, error) { return nil, errors.New("broken") })
	if requests, _ := send(t.Context(), broken, "http://127.0.0.1"); requests < 2 {
		t.Errorf("%d requests, so the test of refusals proves nothing", requests)
	}
}
