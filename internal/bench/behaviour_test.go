package bench

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
)

// TestBehaviour prints the table that compares behaviour, and checks holdfast's column.
func TestBehaviour(t *testing.T) {
	var table strings.Builder
	table.WriteString("\n| | holdfast | retryablehttp + gobreaker | failsafe-go |\n|---|--:|--:|--:|\n")
	for _, row := range []struct {
		title       string
		measure     func(*testing.T, contender) int
		least, most int
	}{
		{"Writes made by one POST that is processed, then answered 502", writesOfOnePost, 1, 1},
		{"MiB allocated by a 256 MiB upload from a reader", mibForUpload, 0, 3},
		{"Secrets in spans, of a password and an API key in the URL", secretsInSpans, 0, 0},
	} {
		fmt.Fprintf(&table, "| %s |", row.title)
		for _, c := range rivals {
			var n int
			synctest.Test(t, func(t *testing.T) { n = row.measure(t, c) })
			fmt.Fprintf(&table, " %d |", n)
			if c.name == holdfast.name && (n < row.least || n > row.most) {
				t.Errorf("%s: %d, want %d to %d", row.title, n, row.least, row.most)
			}
		}
		table.WriteString("\n")
	}
	t.Log(table.String())
}

// A vendor answers after 20 ms with the status that it is told, and counts requests.
type vendor struct {
	mu       sync.Mutex
	status   int
	requests int
}

func (v *vendor) client(t *testing.T, c contender, tel *telemetry) *http.Client {
	return &http.Client{Transport: c.wrap(t, holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		v.mu.Lock()
		v.requests++
		resp := testkit.Reply(v.status, "{}")
		v.mu.Unlock()
		if err := testkit.Sleep(req.Context(), 20*time.Millisecond); err != nil {
			return nil, err
		}
		return resp, nil
	}), tel)}
}

func writesOfOnePost(t *testing.T, c contender) int {
	v := &vendor{status: http.StatusBadGateway}
	_, _, _ = testkit.Fetch(t.Context(), v.client(t, c, nil), http.MethodPost, apiURL, "message")
	return v.requests
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func mibForUpload(t *testing.T, c contender) int {
	client := &http.Client{Transport: c.wrap(t, newStub(), nil)}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	resp, err := client.Post(apiURL, "application/octet-stream", io.LimitReader(zeros{}, 256<<20))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	runtime.ReadMemStats(&after)
	return int((after.TotalAlloc - before.TotalAlloc) >> 20)
}

func secretsInSpans(t *testing.T, c contender) int {
	spans := tracetest.NewSpanRecorder()
	tel := &telemetry{sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), metricnoop.NewMeterProvider()}
	v := &vendor{status: http.StatusOK}
	_, _, err := testkit.Fetch(t.Context(), v.client(t, c, tel), http.MethodGet, "https://user:SECRET@api.vendor.test/?apikey=SECRET", "")
	if err != nil || len(spans.Ended()) != 1 {
		t.Fatalf("%s: %v, and %d spans", c.name, err, len(spans.Ended()))
	}
	leaks := 0
	for _, attribute := range spans.Ended()[0].Attributes() {
		leaks += strings.Count(attribute.Value.AsString(), "SECRET")
	}
	return leaks
}
