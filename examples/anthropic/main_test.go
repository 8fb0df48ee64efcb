package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	"github.com/holdfast/holdfast/holdfasttest"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

func init() { sdktest.OnlyEnv("ANTHROPIC_API_KEY", "sk-ant-123") }

const overloaded = `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`

var message = sdktest.Subject{Vendor: fake.Anthropic, Preset: presets.Anthropic, Call: func(ctx context.Context, t *transport.Transport) error {
	client := newClient(t)
	_, err := client.Messages.New(ctx, question("model", "Hi"))
	return err
}}

func TestProgram(t *testing.T) { message.Runs(t, run, "ANTHROPIC_API_KEY", "Hello", "model", "Hi") }

func TestKitErrorsSurviveTheSDK(t *testing.T) { message.ErrorsSurvive(t) }

func TestMessagesWaitOutA529(t *testing.T) { message.RidesOutAnOutage(t, fake.Reply(529, overloaded)) }

func TestNoMessageIsBilledTwice(t *testing.T) {
	message.SentOnce(t, sdktest.Faults{
		"reset": fake.Reset, "500": fake.Fail(http.StatusInternalServerError), "504": fake.Fail(http.StatusGatewayTimeout),
		"a gateway's 529": fake.Reply(529, "<html>"), "307": fake.RedirectToSelf,
	})
}

func TestAHangFailsOverWithinTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		region := fallback.Secondary{Transport: holdfasttest.Healthy, URL: "https://second.test", MayPayTwice: func(*http.Request) bool { return true }}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := message.Call(ctx, rig.Transport(t, presets.Anthropic(), transport.WithBase(holdfasttest.Hang), fallback.Failover(region))); err != nil {
			t.Error(err)
		}
	})
}

func TestSpendLimit(t *testing.T) {
	message.OpensOn(t, fake.Reply(http.StatusTooManyRequests, `{"error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`))
}

func TestErrorEventReachesTheSDKAndCounts(t *testing.T) {
	r := message.Start(t)
	r.Script(fake.Reply(http.StatusOK, "event: ping\ndata: {}\n\nevent: error\ndata: "+overloaded+"\n\n", "Content-Type", "text/event-stream"))
	client := newClient(r.Transport)
	events := client.Messages.NewStreaming(t.Context(), question("model", "Hi"))
	defer events.Close()
	began := events.Next()
	if _, typed := errors.AsType[*anthropic.Error](events.Err()); began || !typed {
		t.Errorf("got %v, want the SDK's error", events.Err())
	}
	r.Want(1, 0)
	r.WantFailures(1)
}

func TestBatchResultsMayBeReadSlowly(t *testing.T) {
	const results = 30
	line := `{"custom_id":"` + strings.Repeat("x", 32<<10) + `","result":{"type":"expired"}}` + "\n"
	synctest.Test(t, func(t *testing.T) {
		vendor := holdfasttest.Answer(http.StatusOK, strings.Repeat(line, results), "Content-Type", "application/x-jsonl")
		client := newClient(rig.Transport(t, presets.Anthropic(), transport.WithBase(vendor)))
		stream := client.Messages.Batches.ResultsStreaming(t.Context(), "batch", anthropic.MessageBatchResultsParams{})
		defer stream.Close()
		read := 0
		for stream.Next() {
			read++
			time.Sleep(time.Minute)
		}
		if read != results || stream.Err() != nil {
			t.Errorf("read %d results, then %v", read, stream.Err())
		}
	})
}

var models = sdktest.Topics{Preset: presets.Anthropic, Good: `{"type":"message"}`, Call: func(ctx context.Context, t *transport.Transport, model string) error {
	client := newClient(t)
	_, err := client.Messages.New(ctx, question(model, "Hi"))
	return err
}}

func TestOneOverloadedModelShutsOutNoOther(t *testing.T) {
	models.StayApart(t, holdfasttest.Answer(529, overloaded))
}

func TestSlowAnswersAndLongWaits(t *testing.T) { models.OutlastsModelTroubles(t) }

func TestTheSDKsOwnRetriesBillNothing(t *testing.T) {
	forgot := message
	for _, opts := range [][]option.RequestOption{nil, {option.WithMaxRetries(5)}} {
		forgot.Call = func(ctx context.Context, t *transport.Transport) error {
			client := anthropic.NewClient(option.WithHTTPClient(t.Client()))
			_, err := client.Messages.New(ctx, question("model", "Hi"), opts...)
			return err
		}
		forgot.SentOnceDespiteTheSDK(t)
	}
}

// The SDK's timeout ends each of its attempts, and it then makes another.
func TestTheSDKsOwnTimeoutBillsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Anthropic(), holdfasttest.Hang)
		client := anthropic.NewClient(option.WithHTTPClient(r.Client()), option.WithRequestTimeout(time.Minute))
		if _, err := client.Messages.New(t.Context(), question("model", "Hi")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		r.WantRequests(1)
	})
}

func TestAMessageThatEndsTooSoonIsAnError(t *testing.T) {
	r := message.Start(t)
	r.Script(fake.Reply(http.StatusOK, "event: content_block_delta\ndata: {\"type\":\"content_block_delta\"}\n\n", "Content-Type", "text/event-stream"))
	client := newClient(r.Transport)
	events := client.Messages.NewStreaming(t.Context(), question("model", "Hi"))
	defer events.Close()
	if !events.Next() || events.Next() || !errors.Is(events.Err(), io.ErrUnexpectedEOF) {
		t.Errorf("got %v, want one event and an error", events.Err())
	}
	r.WantFailures(1)
}
