package presets

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// Twilio has the timeout, retries and breaker of [Default]. Twilio honours no idempotency
// key, so a message is sent again only after a 429, or if it never left. A 401 counts against
// the account in the path, unless it is for a permission that a restricted key lacks.
// A throttle on one recipient holds no other, and Verify's lockout of one number is no failure.
// Redirects are followed only to fetch media or a recording.
//
// For some APIs other than SMS, twilio-go resends a request when it cannot parse the error. The
// preset prevents that by wrapping such a body, a gateway's HTML for instance, in JSON. The
// caller gets a *client.RestErrorV1 with the body as its Message.
func Twilio() transport.Config {
	cfg := vendor("Twilio", judgeTwilio)
	cfg.Rules.Account = twilioAccount
	cfg.Rules.Subject = parameter("To")
	cfg.Rules.Repeatable = isReadOrDelete
	cfg.Rules.Mend = mendTwilioError
	cfg.Rules.StillFollow = isTwilioDownload
	return cfg
}

// isTwilioDownload picks the files that Twilio serves by a redirect to its store.
func isTwilioDownload(req *http.Request) bool {
	return isRead(req) && (strings.Contains(req.URL.Path, "/Media") || strings.Contains(req.URL.Path, "/Recordings/"))
}

func judgeTwilio(_ *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	var problem struct{ Code int }
	_ = json.Unmarshal(body, &problem) // without a code, the standard verdict stands
	switch problem.Code {
	case 60202, 60203: // Verify locks one number out for ten minutes
		return rejected
	case 70051: // a restricted key may not use this route
		return rejected
	default:
		return v
	}
}

// twilioAccount returns the account in the path and the region in the host, if there are any.
// A key that is good elsewhere gets 401 for the wrong one of either.
func twilioAccount(req *http.Request) string {
	_, rest, _ := strings.Cut(req.URL.Path, "/Accounts/")
	account, _, _ := strings.Cut(strings.TrimSuffix(rest, ".json"), "/")
	if names := strings.Split(req.URL.Hostname(), "."); len(names) > 3 { // product.edge.region.twilio.com
		account += "@" + names[len(names)-3]
	}
	return account
}

// mendTwilioError keeps twilio-go from sending a request twice. For its newer APIs
// it does that whenever an error body is not of this shape: a gateway's HTML 502, say.
func mendTwilioError(resp *http.Response, body []byte) []byte {
	if resp.Request.Header.Get("X-Twilio-ApiVersion") != "v1.0" {
		return nil
	}
	type problem struct {
		Code      int            `json:"code"`
		Message   string         `json:"message"`
		Status    int            `json:"httpStatusCode"`
		Params    map[string]any `json:"params"`
		UserError bool           `json:"userError"`
	}
	if json.Unmarshal(body, new(problem)) == nil {
		return nil
	}
	mended, _ := json.Marshal(problem{Message: string(body), Status: resp.StatusCode}) // these types always marshal
	return mended
}

// TwilioAlerts is [Twilio] for alerts by SMS. Five failures in a row within five
// minutes open the circuit until those minutes end. A suppressed alert returns
// policy.ErrOpen, so it never looks sent. No alert is held.
func TwilioAlerts() transport.Config {
	cfg := Twilio()
	cfg.Name = "TwilioAlerts"
	cfg.Retry = policy.Retry{Attempts: 4}
	cfg.Breaker = policy.Breaker{
		Alert:       true,
		Consecutive: 5,
		Window:      5 * time.Minute,
		Warning:     "Twilio circuit open — suppressing SMS",
	}
	return cfg
}

// CheckTwilioEnv checks TWILIO_ACCOUNT_SID and TWILIO_AUTH_TOKEN as
// [CheckEnv] does.
func CheckTwilioEnv() error {
	// A secret is shorter than a SID, and may begin with the same letters by chance.
	const sidLength = 34
	accountSID := mistake{prefix: "AC", length: sidLength, kind: "an account SID"}
	keySID := mistake{prefix: "SK", length: sidLength, kind: "an API key's SID"}
	return checkEnv(
		credential{name: "TWILIO_ACCOUNT_SID", prefixes: []string{accountSID.prefix}, mistakes: []mistake{keySID}},
		credential{name: "TWILIO_AUTH_TOKEN", mistakes: []mistake{accountSID, keySID}},
	)
}
