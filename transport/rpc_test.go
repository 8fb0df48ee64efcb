package transport_test

import (
	"encoding/binary"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func rpcFrame(flags byte, payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(payload)))) + payload
}

func TestRPCStatusesAreJudged(t *testing.T) {
	const grpc, web, connect = "application/grpc+proto", "application/grpc-web", "application/connect+json"
	message, down := rpcFrame(0, `{"error":{}}`), rpcFrame(2, `{"error":{"code":"unavailable"}}`)
	for name, c := range map[string]struct {
		mediaType, header, body, trailer string
		successes, failures              int64
		retried                          bool // if it is safe
	}{
		"trailers only":        {grpc, "14", "", "", 0, 1, true},
		"trailers":             {grpc, "", "", "14", 0, 1, true},
		"after a message":      {grpc, "", message, "13", 0, 1, false},
		"ok":                   {grpc, "", message, "0", 1, 0, false},
		"not found":            {grpc, "5", "", "", 1, 0, false},
		"exhausted":            {grpc, "8", "", "", 0, 0, true},
		"caller's deadline":    {grpc, "", "", "4", 0, 0, false},
		"no such code":         {grpc, "99", "", "", 0, 1, true},
		"web":                  {web, "", rpcFrame(0x80, "grpc-message: x\r\ngrpc-status: 14\r\n"), "", 0, 1, true},
		"web ok":               {web, "", message + rpcFrame(0x80, "grpc-status: 0\r\n"), "", 1, 0, false},
		"connect":              {connect, "", down, "", 0, 1, true},
		"connect, later":       {connect, "", rpcFrame(0, "") + message + down, "", 0, 1, false},
		"connect ok":           {connect, "", message + rpcFrame(2, "{}"), "", 1, 0, false},
		"unknown compression":  {connect, "", rpcFrame(3, "???"), "", 1, 0, false},
		"a length that is off": {connect, "", "\x02\xff\xff\xff\xff{}", "", 1, 0, false},
	} {
		answer := holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) {
			resp := testkit.Reply(http.StatusOK, "", "Content-Type", c.mediaType, "Grpc-Status", c.header)
			resp.Body, resp.ContentLength = io.NopCloser(iotest.OneByteReader(strings.NewReader(c.body))), -1
			resp.Trailer = http.Header{"Grpc-Status": {c.trailer}}
			return resp, nil
		})
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				vendor := holdfasttest.NewVendor(answer.Times(2))
				r := rig.New(t, presets.Default("rpc"), vendor)
				_, body, err := r.Post(t.Context())
				testkit.Must(t, err)
				testkit.Equal(t, "body", body, c.body)
				testkit.Equal(t, "successes and failures", [2]int64{r.Stats().Successes, r.Stats().Failures}, [2]int64{c.successes, c.failures})
				r.WantRequests(1)

				_, _, err = r.Post(transport.ContextWithRepeat(t.Context(), true))
				testkit.Must(t, err)
				testkit.Equal(t, "retried", vendor.Requests() == 3, c.retried)
			})
		})
	}
}

func TestGRPCPushbackIsObeyed(t *testing.T) {
	for pushback, wait := range map[string]time.Duration{"-1": 0, "never": 0, "7000": 7 * time.Second} {
		for place, answer := range map[string]holdfasttest.Behavior{
			"header": holdfasttest.Answer(200, "", "Content-Type", "application/grpc", "Grpc-Status", "14", "Grpc-Retry-Pushback-Ms", pushback),
			"frame":  holdfasttest.Answer(200, rpcFrame(0x80, "grpc-status: 8\r\ngrpc-retry-pushback-ms: "+pushback+"\r\n"), "Content-Type", "application/grpc-web"),
			"trailer": func(*http.Request, []byte) (*http.Response, error) {
				resp := testkit.Reply(http.StatusOK, "", "Content-Type", "application/grpc")
				resp.ContentLength, resp.Trailer = -1, http.Header{"Grpc-Status": {"14"}, "Grpc-Retry-Pushback-Ms": {pushback}}
				return resp, nil
			},
		} {
			synctest.Test(t, func(t *testing.T) {
				r, began := rig.New(t, presets.Default("rpc"), holdfasttest.NewVendor(answer.Times(1))), time.Now()
				_, _, err := r.Post(transport.ContextWithRepeat(t.Context(), true))
				if took := time.Since(began); err != nil || (r.Requests() == 2) != (wait > 0) || took < wait {
					t.Errorf("%s in a %s: %d requests in %v, and %v", pushback, place, r.Requests(), took, err)
				}
			})
		}
	}
}
