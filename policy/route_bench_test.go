package policy

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
)

func BenchmarkMatching50Routes(b *testing.B) {
	var routes []Route
	for i := range 50 {
		routes = append(routes, Route{Match: fmt.Sprintf("GET /v1/kind%d/{id}", i)})
	}
	match := matcher(routes)
	for path, want := range map[string]string{"/v1/kind37/123": routes[37].Match, "/v1/other/123": ""} {
		req := &http.Request{Method: http.MethodGet, URL: &url.URL{Host: "api.vendor.test", Path: path}}
		b.Run(fmt.Sprint("found=", want != ""), func(b *testing.B) {
			for b.Loop() {
				if match(req) != want {
					b.Fatal("the wrong route")
				}
			}
		})
	}
}
