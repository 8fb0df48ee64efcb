package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
)

// The vendor fails once, and the program does not notice.
func Example() {
	var requests atomic.Int64
	vendor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"data":[{"id":"small"},{"id":"large"}]}`)
	}))
	defer vendor.Close()
	sdktest.OnlyEnv("OPENAI_BASE_URL", vendor.URL)
	defer os.Clearenv()

	main()
	fmt.Println(requests.Load(), "requests")
	// Output:
	// 2 models
	// 2 requests
}
