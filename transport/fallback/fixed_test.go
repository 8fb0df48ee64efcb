package fallback_test

import (
	"net/http"
	"testing"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

func TestFixed(t *testing.T) {
	header := http.Header{"Content-Type": {"text/plain"}}
	r := newCaller(t, plain(), fallback.Fixed(200, header, "spare"))
	header.Set("Content-Type", "changed")
	for range 2 {
		got := r.want(call{}, "200 spare")
		if got.Get("Content-Type") != "text/plain" || got.Get(transport.FallbackHeader) != "true" {
			t.Errorf("the header is %v", got)
		}
		got["Content-Type"][0] = "changed"
	}
	r.want(call{method: http.MethodHead}, "200 ")
	r.SetVendor(holdfasttest.Answer(404, "none"))
	r.want(call{}, "404 none")
}
