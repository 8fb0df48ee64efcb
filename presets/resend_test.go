package presets_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/presets"
)

func TestResendWaitsAsLongAsItIsTold(t *testing.T) {
	for _, header := range []string{"retry-after", "ratelimit-reset"} {
		withScript(t, header, presets.Resend(), []holdfasttest.Behavior{holdfasttest.Status(429, header, "7"), up}, func(t *testing.T, r *scripted) {
			r.call("POST /emails")
			r.want(2, success)
			if wait := r.Seen()[len(r.Seen())-1].At.Sub(r.Seen()[0].At); wait < 7*time.Second {
				t.Errorf("it waited %v, want 7s or more", wait)
			}
		})
	}
}

// problemName returns the last text that a JSON object has under "name".
func problemName(body string) (name string) {
	dec := json.NewDecoder(strings.NewReader(body))
	if opener, _ := dec.Token(); opener != json.Delim('{') || !json.Valid([]byte(body)) {
		return ""
	}
	dec.UseNumber()
	for dec.More() {
		key, _ := dec.Token() // the text is valid
		var value any
		_ = dec.Decode(&value)
		if text, ok := value.(string); ok && strings.EqualFold(key.(string), "name") {
			name = text
		}
	}
	return name
}

func FuzzResendErrorBody(f *testing.F) {
	for _, body := range []string{
		`{"statusCode":429,"name":"daily_quota_exceeded","message":"x"}`,
		`{"n\u0061me":"monthly_quota_exceeded","name":7}`,
		`{"name":"concurrent_idempotent_requests"}`,
		`{"name":"rate_limit_exceeded","message":"daily_quota_exceeded"}`,
		`{"error":{"name":"concurrent_idempotent_requests"}}`,
		`{"name":"daily_quota_exceeded"`, `["name"]`, `<html>`, ``,
	} {
		f.Add(body, true)
		f.Add(body, false)
	}
	f.Fuzz(func(t *testing.T, body string, throttled bool) {
		if len(body) > 256<<10 {
			t.Skip("rules see no more")
		}
		code, requests, outcome := http.StatusConflict, 1, success
		switch name := problemName(body); {
		case throttled && (name == "daily_quota_exceeded" || name == "monthly_quota_exceeded"):
			code, outcome = http.StatusTooManyRequests, failure
		case throttled:
			code, requests, outcome = http.StatusTooManyRequests, 4, neither
		case name == "concurrent_idempotent_requests":
			requests = 4
		}
		synctest.Test(t, func(t *testing.T) {
			r := newScripted(t, rig.NoHold(presets.Resend()), holdfasttest.Answer(code, body))
			if got := r.call("POST /emails"); got.Err != nil || got.Resp.StatusCode != code || got.Body != body {
				t.Errorf("the caller got %+v", got)
			}
			r.want(requests, outcome)
		})
	})
}
