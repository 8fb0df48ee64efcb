package sdktest

import (
	"errors"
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
	"github.com/holdfast/holdfast/policy"
)

func cutBody(*http.Request, []byte) (*http.Response, error) {
	resp := testkit.Reply(http.StatusOK, "{}", "Content-Type", "application/json")
	resp.Body = io.NopCloser(io.MultiReader(strings.NewReader("{"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	return resp, nil
}

// SentOnceDespiteTheSDK checks a call whose SDK has its own retries on. No fault makes it arrive
// twice or hides its cause, and the caller can still make the same call again.
func (s Subject) SentOnceDespiteTheSDK(t *testing.T) {
	for name, c := range map[string]struct {
		fault holdfasttest.Behavior
		cause error // nil if it is the vendor's answer
	}{
		"500":      {holdfasttest.Answer(http.StatusInternalServerError, "{}", "Content-Type", "application/json"), nil},
		"504":      {holdfasttest.Status(http.StatusGatewayTimeout, "Retry-After", "50"), nil},
		"dropped":  {holdfasttest.Fail(io.EOF), io.EOF},
		"timeout":  {holdfasttest.Hang, policy.ErrTimeout},
		"cut body": {cutBody, io.ErrUnexpectedEOF},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg := s.Preset()
				cfg.Timeout.Total = time.Minute // or an SDK's own timeout would come first
				r := rig.New(t, cfg, c.fault)
				for call := 1; call <= 2; call++ {
					began := time.Now()
					err := s.Call(t.Context(), r.Transport)
					if err == nil || policy.NotSent(err) || (c.cause != nil && !errors.Is(err, c.cause)) || time.Since(began) > 2*time.Minute {
						t.Errorf("got %v after %v, want %v", err, time.Since(began), c.cause)
					}
					r.WantRequests(call)
				}
			})
		})
	}
}
