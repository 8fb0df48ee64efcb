package presets

import (
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/transport"
)

const (
	zenRowsHost = "api.zenrows.com"
	zenRowsEnv  = "ZENROWS_API_KEY"
)

// ZenRows allows 180 s for a call, and the circuit stays open for 2 min. Every
// request costs credits, so a GET is repeated only after an explicit 429 or 5xx,
// and only with 150 s left. Concurrency adapts to your plan, so calls beyond it
// wait their turn, for up to 30 s, and do not draw 429s.
//
// Leave apikey out of your URLs. The transport adds it, from ZENROWS_API_KEY as
// it is when ZenRows is called, so that no error or trace shows it. See
// [ZenRowsKey] for a key from elsewhere.
func ZenRows() transport.Config {
	cfg := vendor("ZenRows", judgeZenRows)
	allow(&cfg, 3*time.Minute)
	cfg.Retry.MinTime = 150 * time.Second
	cfg.Breaker.Reset = 2 * time.Minute
	cfg.Rules.Repeatable = func(*http.Request) bool { return false }
	cfg.Limit.Adaptive = true
	cfg.Rules.Quota = func(h http.Header) transport.Quota {
		slots, _ := strconv.Atoi(h.Get("Concurrency-Limit")) // zero says nothing
		return transport.Quota{Concurrency: slots}
	}
	cfg.Rules.Sign = ZenRowsKey(os.Getenv(zenRowsEnv))
	return cfg
}

// ZenRowsKey returns a value for Rules.Sign that adds key to the requests for
// https://api.zenrows.com that have none, and to no others.
func ZenRowsKey(key string) func(*http.Request) error {
	pair := "apikey=" + url.QueryEscape(key)
	return func(req *http.Request) error {
		u := req.URL
		if !strings.EqualFold(strings.TrimSuffix(u.Host, ":443"), zenRowsHost) || hasAPIKey(u.RawQuery) {
			return nil
		}
		switch {
		case u.Scheme != "https":
			return redact.Plain("holdfast: the ZenRows key is sent only over https")
		case key == "":
			return redact.Plain("holdfast: no ZenRows key: set " + zenRowsEnv + ", or use presets.ZenRowsKey")
		}
		u.RawQuery = strings.TrimSuffix(pair+"&"+u.RawQuery, "&")
		return nil
	}
}

// hasAPIKey is url.Values.Has without the cost of decoding the target's address.
func hasAPIKey(query string) bool {
	for pair := range strings.SplitSeq(query, "&") {
		name, _, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); name == "apikey" { // a malformed name is another name
			return true
		}
	}
	return false
}

func judgeZenRows(resp *http.Response, _ []byte, v transport.Verdict) transport.Verdict {
	switch {
	case resp.StatusCode == http.StatusPaymentRequired:
		return accountFailure
	case resp.StatusCode >= http.StatusInternalServerError && v.Retry != transport.NoRetry && isRead(resp.Request):
		v.Retry = transport.RetryHarmless // other methods may have reached the scraped site
	}
	return v
}

// CheckZenRowsEnv checks ZENROWS_API_KEY as [CheckStripeEnv] does its key.
func CheckZenRowsEnv() error { return checkEnv(credential{name: zenRowsEnv}) }
