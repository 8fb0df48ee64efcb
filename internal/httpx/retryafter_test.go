package httpx_test

import (
	"math/big"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
)

const year = 365 * 24 * time.Hour

// The clock of a synctest bubble starts at midnight on 1 January 2000.
var retryAfterCases = []struct {
	value, date string
	want        time.Duration
}{
	{"5", "", 5 * time.Second},
	{" 007\t", "", 7 * time.Second},
	{"1.001", "", 1001 * time.Millisecond},
	{".5", "junk", 500 * time.Millisecond},
	{"9223372037", "", year},
	{strings.Repeat("9", 400), "", year},
	{"Sat, 01 Jan 2000 00:00:30 GMT", "", 30 * time.Second},
	{"Saturday, 01-Jan-00 00:00:30 GMT", "junk", 30 * time.Second},
	{"Sat Jan  1 00:00:30 2000", "", 30 * time.Second},
	{"Sat, 01 Jan 2000 01:00:30 GMT", "Sat, 01 Jan 2000 01:00:20 GMT", 10 * time.Second},
	{"Fri, 31 Dec 9999 23:59:59 GMT", "Mon, 01 Jan 0001 00:00:00 GMT", year},
	{"Fri, 31 Dec 1999 23:59:59 GMT", "", 0},
	{"", "", 0}, {"0", "", 0}, {"-5", "", 0}, {"+5", "", 0}, {".", "", 0}, {"1.2.3", "", 0},
	{"1e3", "", 0}, {"0x10", "", 0}, {"1_0", "", 0}, {"NaN", "", 0}, {"Inf", "", 0}, {"5s", "", 0},
}

func wantRetryAfter(t *testing.T, value, date string, want time.Duration) {
	t.Helper()
	if got := httpx.RetryAfter(http.Header{"Retry-After": {value}, "Date": {date}}); got != want {
		t.Errorf("Retry-After %q with Date %q = %v, want %v", value, date, got, want)
	}
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range retryAfterCases {
			wantRetryAfter(t, c.value, c.date, c.want)
		}
	})
}

var decimal = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)$`)

// exactWait works the wait out in numbers that neither overflow nor round.
func exactWait(value, date string) time.Duration {
	value = strings.TrimSpace(value)
	nanos := new(big.Int)
	if when, err := http.ParseTime(value); err == nil {
		now, err := http.ParseTime(date)
		if err != nil {
			now = time.Now()
		}
		nanos.Mul(big.NewInt(when.Unix()-now.Unix()), big.NewInt(1e9))
		nanos.Add(nanos, big.NewInt(int64(when.Nanosecond()-now.Nanosecond())))
	} else if decimal.MatchString(value) {
		whole, fraction, _ := strings.Cut(value, ".")
		nanos.SetString(whole+(fraction + "000000000")[:9], 10)
	}
	switch {
	case nanos.Sign() < 0:
		return 0
	case nanos.Cmp(big.NewInt(int64(year))) > 0:
		return year
	default:
		return time.Duration(nanos.Int64())
	}
}

func FuzzRetryAfter(f *testing.F) {
	for _, c := range retryAfterCases {
		f.Add(c.value, c.date)
	}
	f.Fuzz(func(t *testing.T, value, date string) {
		synctest.Test(t, func(t *testing.T) { wantRetryAfter(t, value, date, exactWait(value, date)) })
	})
}

func TestAResetHeaderTakesEveryUsualForm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, value := range []string{"30", "30s", "946684830", "946684830000", "2000-01-01T00:00:30Z", "Sat, 01 Jan 2000 00:00:30 GMT"} {
			if got := httpx.ThrottleWait(http.Header{"X-Ratelimit-Reset": {value}}); got != 30*time.Second {
				t.Errorf("%q gave %v", value, got)
			}
		}
	})
}
