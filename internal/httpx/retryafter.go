package httpx

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// farOff stands for any wait too long to matter, and is safe to add to.
const farOff = 365 * 24 * time.Hour

// RetryAfter returns the wait that h asks for, or zero if it asks for none that
// makes sense.
func RetryAfter(h http.Header) time.Duration {
	if wait := Wait(h, "Retry-After-Ms"); wait > 0 {
		return wait
	}
	value := strings.TrimSpace(h.Get("Retry-After"))
	if value == "" {
		return 0
	}
	if when, err := http.ParseTime(value); err == nil {
		return until(when, h)
	}
	return min(decimal(value, 9), farOff)
}

// ThrottleWait is RetryAfter for a throttle, which may state only when its allowance is renewed.
func ThrottleWait(h http.Header) time.Duration {
	wait := RetryAfter(h)
	for _, prefix := range [...]string{"Ratelimit-", "X-Ratelimit-", "X-Rate-Limit-"} {
		// While some of the allowance remains, another limit was hit, and this reset is not its end.
		if wait == 0 && decimal(h.Get(prefix+"Remaining"), 0) == 0 {
			wait = Wait(h, prefix+"Reset")
		}
	}
	return wait
}

// Wait returns the wait in the header called name, in any usual form, or zero.
func Wait(h http.Header, name string) time.Duration {
	// No wait is longer than a year, and no Unix time in seconds has twelve digits.
	const firstUnixMilli = 1e11 * 1000
	value := strings.TrimSpace(h.Get(name))
	if value == "" {
		return 0
	}
	if strings.HasSuffix(strings.ToLower(name), "-ms") {
		return min(decimal(value, 6), farOff)
	}
	switch thousandths := int64(decimal(value, 3)); {
	case thousandths >= firstUnixMilli:
		return until(time.UnixMilli(thousandths/1000), h)
	case thousandths > farOff.Milliseconds():
		return until(time.UnixMilli(thousandths), h)
	case thousandths > 0:
		return decimal(value, 9)
	}
	if wait, err := time.ParseDuration(value); err == nil {
		return min(max(wait, 0), farOff)
	}
	if when, err := time.Parse(time.RFC3339, value); err == nil {
		return until(when, h)
	}
	if when, err := http.ParseTime(value); err == nil {
		return until(when, h)
	}
	return 0
}

// until goes by the server's clock, which may differ from ours.
func until(when time.Time, h http.Header) time.Duration {
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(when.Sub(now), 0), farOff)
}

// decimal returns a decimal number with its point moved to the right by up to nine places.
// Anything else is zero. A float would make 1.001 s come out short.
func decimal(value string, places int) time.Duration {
	whole, fraction, _ := strings.Cut(strings.TrimSpace(value), ".")
	if strings.Trim(whole+fraction, "0123456789") != "" {
		return 0
	}
	n, _ := strconv.ParseInt(whole+(fraction + "000000000")[:places], 10, 64) // too many digits give the most there can be
	return time.Duration(n)
}
