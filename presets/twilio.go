package presets

import (
	"net/http"
	"time"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// Twilio has the numbers of [Default]. Twilio honours no idempotency key, so a
// message is sent again only after a 429, or if it never left.
func Twilio() transport.Config {
	cfg := vendor("Twilio", nil)
	cfg.Rules.Repeatable = func(req *http.Request) bool { return isRead(req) || req.Method == http.MethodDelete }
	return cfg
}

// TwilioAlerts is [Twilio] for alerts by SMS. Five failures in a row within five
// minutes open the circuit until those minutes end. A suppressed alert returns
// policy.ErrOpen, so it never looks sent.
func TwilioAlerts() transport.Config {
	cfg := Twilio()
	cfg.Name = "TwilioAlerts"
	cfg.Breaker = policy.Breaker{
		Alert:       true,
		Consecutive: 5,
		Window:      5 * time.Minute,
		Warning:     "Twilio circuit open — suppressing SMS",
	}
	return cfg
}

// CheckTwilioEnv checks TWILIO_ACCOUNT_SID and TWILIO_AUTH_TOKEN as
// [CheckStripeEnv] does its key.
func CheckTwilioEnv() error {
	return checkEnv(
		credential{name: "TWILIO_ACCOUNT_SID", prefixes: []string{"AC"}, mistakes: map[string]string{"SK": "an API key's SID"}},
		credential{name: "TWILIO_AUTH_TOKEN", mistakes: map[string]string{"AC": "an account SID", "SK": "an API key's SID"}},
	)
}
