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
	value := strings.TrimSpace(h.Get("Retry-After"))
	if value == "" {
		return 0
	}
	when, err := http.ParseTime(value)
	if err != nil {
		return Seconds(value)
	}
	// The date is by the server's clock, which may differ from ours.
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(when.Sub(now), 0), farOff)
}

// Seconds parses a decimal number of seconds. Anything else is zero.
func Seconds(value string) time.Duration {
	whole, fraction, _ := strings.Cut(strings.TrimSpace(value), ".")
	if strings.Trim(whole+fraction, "0123456789") != "" {
		return 0
	}
	// Whole nanoseconds, since a float would make 1.001 s come out short.
	nanos, _ := strconv.ParseInt(whole+(fraction + "000000000")[:9], 10, 64) // too many gives the most there can be
	return min(time.Duration(nanos), farOff)
}
