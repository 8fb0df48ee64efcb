package bench

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	sim "github.com/holdfast/holdfast/internal/bench/simvendor"
	"github.com/holdfast/holdfast/presets"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

func read(n int) call {
	return call{method: http.MethodGet, url: "https://api.vendor.test/v1/orders/" + strconv.Itoa(n)}
}

func write(int) call { return call{method: http.MethodPost, url: "https://api.vendor.test/v1/orders"} }

func sms(int) call {
	return call{method: http.MethodPost, url: "https://api.twilio.com/2010-04-01/Accounts/AC123/Messages.json"}
}

func payment(int) call {
	return call{method: http.MethodPost, url: "https://api.stripe.com/v1/payment_intents", keyed: true}
}

func readOrWrite(n int) call {
	if n%2 == 0 {
		return write(n)
	}
	return read(n)
}

func mostlyExports(n int) call {
	if n%10 < 7 {
		return call{method: http.MethodGet, url: "https://api.vendor.test/v1/exports/" + strconv.Itoa(n), hopeless: true}
	}
	return read(n)
}

func mostlyRevokedSMS(n int) call {
	c := sms(n)
	if n%10 < 6 {
		c.tenant, c.hopeless = "revoked", true
	}
	return c
}

func isExport(a sim.Arrival) bool  { return strings.Contains(a.URL.Path, "/exports/") }
func isRevoked(a sim.Arrival) bool { return a.Header.Get("Authorization") == "Bearer revoked" }

func failing(status int) sim.Script { return sim.Always(sim.Reply{Status: status, Delay: 20 * ms}) }

var (
	unavailable = failing(http.StatusServiceUnavailable)
	silent      = sim.Always(sim.Silence)
	unreachable = sim.Always(sim.Reply{Refuse: true, Delay: ms})
	toldToWait  = sim.Always(sim.Reply{Status: http.StatusTooManyRequests, Delay: 20 * ms, RetryAfter: 5 * sec})
)

// badGateway loses every answer, though a fifth of the writes get through.
func badGateway(a sim.Arrival) sim.Reply {
	return sim.Reply{Status: http.StatusBadGateway, Delay: 250 * ms, Applied: a.Rand.Float64() < 0.2}
}

// restarting is down for 10 s. Then it takes 15 requests at a time, and 3 more each second.
var restarting = sim.Always(sim.Reply{Status: http.StatusServiceUnavailable, Delay: 100 * ms}).When(func(a sim.Arrival) bool {
	return a.Time < 10*sec || a.Others >= 15+3*int(a.Time/sec-10)
})

var outages = []outage{
	{name: "503 for 2 s", script: unavailable, lasts: 2 * sec, mostWasted: 16},
	{name: "503 for 10 s", script: unavailable, lasts: 10 * sec, mostWasted: 24},
	{name: "503 for 20 s", script: unavailable, lasts: 20 * sec, mostWasted: 30},
	{name: "503 for 35 s", script: unavailable, lasts: 35 * sec, mostLost: 1900, mostWasted: 40},
	{name: "503 for 5 min", script: unavailable, lasts: 300 * sec, mostLost: 6800, mostWasted: 45},
	{name: "503 for 10 s, at 0.5 calls a second", script: unavailable, lasts: 10 * sec, rate: 0.5, mostWasted: 20},
	{name: "503 for 10 s, at 200 calls a second", script: unavailable, lasts: 10 * sec, rate: 200, mostWasted: 28},
	{name: "503 for 10 s, with 3 s deadlines", script: unavailable, lasts: 10 * sec, patience: 3 * sec, mostLost: 210, mostWasted: 28},
	{name: "503 for 3 s in every 15, for 2 min", script: unavailable.Every(15*sec, 3*sec), lasts: 120 * sec, mostWasted: 125},
	{name: "Silence for 10 s", script: silent, lasts: 10 * sec, mostWasted: 60},
	{name: "Silence for 1% of requests, for 2 min", script: silent.Share(0.01), lasts: 120 * sec, mostWasted: 36},
	{name: "503 for 30% of requests, for 2 min", script: unavailable.Share(0.3), lasts: 120 * sec, mostWasted: 1150},
	{name: "503 for 60% of requests, for 2 min", script: unavailable.Share(0.6), lasts: 120 * sec, mostLost: 8, mostWasted: 3900},
	{name: "A restart with little capacity, at 100 calls a second", script: restarting, lasts: 40 * sec, rate: 100, mostLost: 10, mostWasted: 900},
	{name: "500 for 5 min on a route with 70% of calls", script: failing(http.StatusInternalServerError).When(isExport), lasts: 300 * sec, call: mostlyExports, mostWasted: 42},
	{name: "Writes of 20 s, of which 2% fail at once, for 5 min", script: failing(http.StatusInternalServerError).Share(0.02), lasts: 300 * sec, call: write, latency: 20 * sec, cold: true, mostLost: 130, mostWasted: 130},
	{name: "503 for 15 s, 8 workers in a loop", script: unavailable, lasts: 15 * sec, workers: 8, latency: 500 * ms, mostWasted: 28},
	{name: "429 with Retry-After for 10 s", script: toldToWait, lasts: 10 * sec, mostWasted: 10},
	{name: "503 for 8 s in every 10, for 1 min", script: unavailable.Every(10*sec, 8*sec), lasts: 60 * sec, mostLost: 370, mostWasted: 200},
	{name: "Answers slow from 0.1 s to 15 s, for 1 min", script: sim.Always(sim.Reply{Status: http.StatusOK, Delay: 15 * sec}), lasts: 60 * sec},
	{name: "502 for 10 s, half the calls unsafe writes", script: badGateway, lasts: 10 * sec, call: readOrWrite, mostLost: 8, mostWasted: 28},
	{name: "Payments: 502 for 10 s", script: badGateway, lasts: 10 * sec, preset: presets.Stripe, call: payment, mostWasted: 30},
	{name: "SMS: 502 for 10 s", script: badGateway, lasts: 10 * sec, preset: presets.Twilio, call: sms, mostLost: 16, mostWasted: 16},
	{name: "SMS: 503 for 250 ms, at 100 calls a second", script: unavailable, lasts: 250 * ms, preset: presets.Twilio, call: sms, rate: 100, mostLost: 8, mostWasted: 8},
	{name: "SMS: no connection for 10 s", script: unreachable, lasts: 10 * sec, preset: presets.Twilio, call: sms, mostWasted: 24},
	{name: "SMS: 401 for 5 min for a tenant with 60% of calls", script: failing(http.StatusUnauthorized).When(isRevoked), lasts: 300 * sec, preset: presets.Twilio, call: mostlyRevokedSMS, mostWasted: 14},
}
