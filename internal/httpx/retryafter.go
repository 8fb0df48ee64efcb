package httpx

import (
	"errors"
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
	value = strings.TrimSpace(value)
	if strings.Trim(value, "0123456789.") != "" {
		return 0
	}
	seconds, err := strconv.ParseFloat(value, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0
	}
	return time.Duration(min(seconds, farOff.Seconds()) * float64(time.Second))
}
