package transport_test

import (
	"fmt"
	"log"
	"net/http"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

type statusPrinter struct{ next http.RoundTripper }

func (p statusPrinter) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := p.next.RoundTrip(req)
	if err == nil {
		fmt.Println(req.Method, resp.StatusCode)
	}
	return resp, err
}

func printStatus(next http.RoundTripper) http.RoundTripper { return statusPrinter{next} }

// The layer sees both attempts. Given to WithCallLayer, it would see only the 200.
func ExampleWithAttemptLayer() {
	vendor := holdfasttest.NewVendor(holdfasttest.Status(http.StatusServiceUnavailable).Times(1))
	t, err := transport.New(presets.Default("api"), transport.WithAttemptLayer(printStatus), transport.WithBase(vendor))
	if err != nil {
		log.Fatal(err)
	}
	resp, err := t.Client().Get("https://api.example.com/")
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	// Output:
	// GET 503
	// GET 200
}
