//go:build !race

package transport_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestAnEventThatIsJudgedAllocatesNothing(t *testing.T) {
	allocsOf := func(events int) float64 {
		stream := strings.Repeat(`data: {"type":"content_block_delta","delta":{"text":"word"}}`+"\n\n", events) + `data: {"type":"message_stop"}`
		base := testkit.Func(func(*http.Request) (*http.Response, error) {
			body := io.NopCloser(iotest.HalfReader(strings.NewReader(stream)))
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}, nil
		})
		tr := rig.Transport(t, presets.Anthropic(), transport.WithBase(base))
		return testing.AllocsPerRun(200, func() {
			resp, err := tr.RoundTrip(testkit.Request(t.Context(), t, http.MethodPost, "https://api.vendor.test/v1/messages", nil))
			testkit.Must(t, err)
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		})
	}
	if short, long := allocsOf(100), allocsOf(1000); long > short {
		t.Errorf("%v allocations for 100 events, and %v for 1,000", short, long)
	}
}
