package fakevendor

import "net/http"

// A Vendor is the dialect that a [Server] speaks.
type Vendor struct {
	domain     string
	result     string // a success; its verb takes a serial number
	problem    string // an error; its verb takes the status
	mediaType  string // of a success; empty means JSON
	honoursKey func(*Request) bool
}

// The vendors. Each answers every path with the result of its main call.
var (
	// Twilio sends a message, whatever idempotency key the request has.
	Twilio = Vendor{
		domain:  "twilio.com",
		result:  `{"sid":"SM%d","status":"queued"}`,
		problem: `{"code":20%[1]d,"message":"fake error","status":%[1]d}`,
	}
	// Stripe creates a payment intent, once for each idempotency key.
	Stripe = Vendor{
		domain:     "stripe.com",
		result:     `{"id":"pi_%d","object":"payment_intent","status":"requires_payment_method"}`,
		problem:    `{"error":{"type":"api_error","message":"fake error %d"}}`,
		honoursKey: func(r *Request) bool { return r.Method == http.MethodPost },
	}
	// Resend sends an email. Only the two paths that send honour a key.
	Resend = Vendor{
		domain:     "resend.com",
		result:     `{"id":"email_%d"}`,
		problem:    `{"statusCode":%d,"name":"application_error","message":"fake error"}`,
		honoursKey: func(r *Request) bool { return r.URL.Path == "/emails" || r.URL.Path == "/emails/batch" },
	}
	// OpenRouter bills a chat completion.
	OpenRouter = Vendor{
		domain: "openrouter.ai",
		result: `{"id":"gen-%d","object":"chat.completion","created":1,"model":"fake","system_fingerprint":null,` +
			`"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":"Hello"}}]}`,
		problem: `{"error":{"code":%d,"message":"fake error"}}`,
	}
	// OpenAI bills a chat completion.
	OpenAI = Vendor{domain: "openai.com", result: OpenRouter.result, problem: `{"error":{"type":"server_error","message":"fake error %d"}}`}
	// Anthropic bills a message.
	Anthropic = Vendor{
		domain:  "anthropic.com",
		result:  `{"id":"msg_%d","type":"message","role":"assistant","content":[{"type":"text","text":"Hello"}]}`,
		problem: `{"type":"error","error":{"type":"api_error","message":"fake error %d"}}`,
	}
	// GitHub opens an issue.
	GitHub = Vendor{domain: "github.com", result: `{"number":%d}`, problem: `{"message":"fake error %d"}`}
	// Slack posts a message.
	Slack = Vendor{domain: "slack.com", result: `{"ok":true,"channel":"C1","ts":"%d.0"}`, problem: `fake error %d`}
	// ZenRows bills a scraped page.
	ZenRows = Vendor{
		domain:    "zenrows.com",
		result:    `<html>page %d</html>`,
		problem:   `{"status":%d,"title":"fake error"}`,
		mediaType: "text/html",
	}
)
