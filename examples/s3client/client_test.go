package s3client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

func account(endpoint string) aws.Config {
	return aws.Config{Region: "us-east-1", BaseEndpoint: &endpoint, Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, nil
	})}
}

func put(ctx context.Context, client *s3.Client, key, text string) error {
	_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: new("bucket"), Key: &key, Body: strings.NewReader(text)})
	return err
}

func TestLargeUploadOutlastsSlowDown(t *testing.T) {
	var requests, stored atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch size, _ := io.Copy(io.Discard, r.Body); {
		case r.Method == http.MethodGet:
			http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
		case requests.Add(1) < 3:
			http.Error(w, "<Error><Code>SlowDown</Code></Error>", http.StatusServiceUnavailable)
		default:
			stored.Store(size)
		}
	}))
	defer server.Close()
	tr, quick := rig.Transport(t, Config()), account(server.URL)
	quick.Retryer = func() aws.Retryer { return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond) }
	client := NewClient(tr, quick)
	testkit.Must(t, put(t.Context(), client, "key", strings.Repeat("x", 3<<20)))
	_, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("bucket"), Key: new("other")})
	if _, typed := errors.AsType[*types.NoSuchKey](err); !typed {
		t.Errorf("got %v, want the SDK's error", err)
	}
	testkit.Equal(t, "requests, bytes and failures", [3]int64{requests.Load(), stored.Load(), tr.Stats().Failures}, [3]int64{3, 3 << 20, 0})
}

// The vendor is in memory, so nothing is sent to this address.
const endpoint = "http://127.0.0.1"

func TestOutageCostsFewerUploadsThanWithTheSDKAlone(t *testing.T) {
	lost := func(wrap func(http.RoundTripper) *s3.Client) (n int) {
		synctest.Test(t, func(t *testing.T) {
			client := wrap(holdfasttest.NewVendor(holdfasttest.Status(503).For(10 * time.Second)))
			errs := make(chan error, 100)
			for i := range cap(errs) {
				go func() { errs <- put(t.Context(), client, fmt.Sprint("key", i), "text") }()
				time.Sleep(100 * time.Millisecond)
			}
			for range cap(errs) {
				if <-errs != nil {
					n++
				}
			}
		})
		return n
	}
	alone := lost(func(base http.RoundTripper) *s3.Client {
		return s3.NewFromConfig(account(endpoint), func(o *s3.Options) { o.HTTPClient = &http.Client{Transport: base} })
	})
	held := lost(func(base http.RoundTripper) *s3.Client {
		return NewClient(rig.Transport(t, Config(), transport.WithBase(base)), account(endpoint))
	})
	if t.Log("lost", held, "against", alone); held > 10 || held >= alone {
		t.Fail()
	}
}

func TestAHangEndsAndARefusalIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := rig.Transport(t, Config(), transport.WithBase(holdfasttest.Hang))
		client := NewClient(tr, account(endpoint))
		if err := put(t.Context(), client, "key", "text"); !errors.Is(err, policy.ErrTimeout) {
			t.Errorf("got %v", err)
		}
		tr.Guard().ForceOpen()
		if err := put(t.Context(), client, "key", "text"); !errors.Is(err, policy.ErrOpen) || tr.Stats().Rejects != 1 {
			t.Errorf("got %v, and %d refusals", err, tr.Stats().Rejects)
		}
	})
}

func newQueueClient(t *transport.Transport, account aws.Config) *sqs.Client {
	return sqs.NewFromConfig(account, func(o *sqs.Options) {
		o.HTTPClient, o.Retryer = HTTPClient(t), aws.NopRetryer{}
	})
}

func TestOnlyAThrottledMessageIsSentAgain(t *testing.T) {
	for name, c := range map[string]struct {
		answer   holdfasttest.Behavior
		requests int
	}{
		"code in JSON":     {holdfasttest.Answer(400, `{"__type":"com.amazonaws.sqs#RequestThrottled"}`), 2},
		"code in a header": {holdfasttest.Answer(400, `{}`, "X-Amzn-ErrorType", "ThrottlingException:http://internal.test/"), 2},
		"code in XML":      {holdfasttest.Answer(400, `<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>`), 2},
		"daily quota":      {holdfasttest.Answer(400, `<Error><Code>Throttling</Code><Message>Daily message quota exceeded.</Message></Error>`), 1},
		"bad request":      {holdfasttest.Answer(400, `{"__type":"com.amazonaws.sqs#InvalidAddress","message":"Throttling"}`), 1},
		"500":              {holdfasttest.Status(500), 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				vendor := testkit.InTurn(c.answer, holdfasttest.Answer(200, `{"MessageId":"1"}`))
				client := newQueueClient(rig.Transport(t, SendOnceConfig("SQS"), transport.WithBase(vendor)), account(endpoint))
				_, err := client.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: new(endpoint), MessageBody: new("hello")})
				if (err == nil) != (c.requests == 2) || vendor.Requests() != c.requests {
					t.Errorf("got %v after %d requests", err, vendor.Requests())
				}
			})
		})
	}
}

func TestAThrottleWithStatus400IsNoSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		vendor := testkit.InTurn(holdfasttest.Answer(400, `<Error><Code>ThrottlingException</Code></Error>`), holdfasttest.Status(200))
		tr := rig.Transport(t, Config(), transport.WithBase(vendor))
		testkit.Must(t, put(t.Context(), NewClient(tr, account(endpoint)), "key", "text"))
		testkit.Equal(t, "requests and successes", [2]int64{int64(vendor.Requests()), tr.Stats().Successes}, [2]int64{2, 1})
	})
}
