package transport_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// This vendor reports every error under status 200.
func ExampleJudgeFunc() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"error":"invalid_auth"}`)
	}))
	defer server.Close()

	cfg := presets.Default("Chat")
	judge := func(_ *http.Response, body []byte, v transport.Verdict) transport.Verdict {
		var reply struct{ Error string }
		_ = json.Unmarshal(body, &reply)
		switch reply.Error {
		case "":
		case "ratelimited":
			v.Outcome, v.Retry = transport.Throttled, transport.RetryHarmless
		case "invalid_auth":
			v.Outcome = transport.AccountFailure
		default:
			v.Outcome = transport.Rejected
		}
		return v
	}
	cfg.Rules.Inspect = func(*http.Response) transport.JudgeFunc { return judge }
	t, err := transport.New(cfg)
	if err != nil {
		log.Panic(err)
	}
	resp, err := t.Client().Get(server.URL)
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "failures:", t.Stats().Failures)
	// Output: 200 OK failures: 1
}
