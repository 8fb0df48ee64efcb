package bench

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
)

// callInParallel makes b.N calls from about so many goroutines.
func callInParallel(b *testing.B, goroutines int, rt http.RoundTripper, url string) {
	b.SetParallelism(max(goroutines/runtime.GOMAXPROCS(0), 1))
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		caller := newCaller(context.Background(), b, http.MethodGet, url, nil)
		for pb.Next() {
			if err := caller.call(rt); err != nil {
				b.Error(err)
				return
			}
		}
	})
}

func BenchmarkParallel(b *testing.B) {
	eachContender(b, "GET-64-goroutines", func(b *testing.B, c contender) {
		callInParallel(b, 64, c.wrap(b, newStub(), nil), apiURL)
	})
}

// BenchmarkParallelLoopback uses net/http on both sides of a real socket.
func BenchmarkParallelLoopback(b *testing.B) {
	answer := make([]byte, 1<<10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(answer) }))
	defer server.Close()
	for _, goroutines := range []int{64, 640} {
		// All share one warm pool, so that no one pays for the dials.
		base := &http.Transport{MaxIdleConnsPerHost: 2 * goroutines}
		eachContender(b, fmt.Sprintf("loopback-%d-goroutines", goroutines), func(b *testing.B, c contender) {
			callInParallel(b, goroutines, c.wrap(b, base, nil), server.URL)
		})
		base.CloseIdleConnections()
	}
}
