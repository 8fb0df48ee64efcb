package presets

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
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
// request costs credits, so a GET is repeated only after ZenRows' own 429 or 5xx,
// and only with 150 s left. Concurrency adapts to your plan, so calls beyond it
// wait their turn, for up to 30 s, and do not draw 429s.
//
// Leave apikey out of your URLs. The transport adds it, from ZENROWS_API_KEY as
// it is when ZenRows is called, so that no error or trace shows it. See
// [ZenRowsKey] for a key from elsewhere.
//
// A timeout, even a gateway's, or a broken connection is not repeated, since the request may still
// be running. Nor is a status in allowed_status_codes, which is billed. A 401 or 402 is a failure, except 402
// AUTH010, which concerns one domain. A 422, and the target's own status under original_status,
// are no failures. If you shorten Timeout.Total, the 150 s shrink in proportion.
func ZenRows() transport.Config {
	cfg := vendor("ZenRows", judgeZenRows)
	allow(&cfg, 3*time.Minute)
	reserve(&cfg, 150*time.Second)
	cfg.Breaker.Reset = 2 * time.Minute
	cfg.Rules.Repeatable = func(*http.Request) bool { return false }
	cfg.Rules.Subject = zenRowsSite
	cfg.Rules.MayBeSlow = func(*http.Request) bool { return true }
	cfg.Limit.Adaptive = true
	cfg.Rules.Quota = func(h http.Header) transport.Quota {
		slots, _ := strconv.Atoi(h.Get("Concurrency-Limit")) // zero says nothing
		return transport.Quota{Concurrency: slots}
	}
	cfg.Rules.Sign = ZenRowsKey(os.Getenv(zenRowsEnv))
	return cfg
}

// zenRowsSite returns the host of the page that is scraped. The query already tells its pages apart.
func zenRowsSite(req *http.Request, _ []byte) string {
	page, err := url.Parse(req.URL.Query().Get("url"))
	if err != nil {
		return ""
	}
	return page.Host
}

// ZenRowsKey returns a value for Rules.Sign that adds key to the requests for
// https://api.zenrows.com that have none, and to no others.
func ZenRowsKey(key string) func(*http.Request) error {
	pair := "apikey=" + url.QueryEscape(key)
	return func(req *http.Request) error {
		u := req.URL
		if !strings.EqualFold(strings.TrimSuffix(u.Host, ":443"), zenRowsHost) || u.Query().Has("apikey") {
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

// zenRowsCode matches the codes of ZenRows' own errors.
var zenRowsCode = regexp.MustCompile(`^(AUTH|BLK|CTX|ERR|REQS|RESP)\d+$`)

func judgeZenRows(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	var problem struct{ Code string }
	_ = json.Unmarshal(body, &problem) // a scraped page has no code
	query := resp.Request.URL.Query()
	original, _ := strconv.ParseBool(query.Get("original_status"))
	allowed := strings.FieldsFunc(strings.Join(query["allowed_status_codes"], ","), func(r rune) bool { return r < '0' || r > '9' })
	billed := slices.Contains(allowed, strconv.Itoa(resp.StatusCode))
	switch {
	case (original || billed) && !zenRowsCode.MatchString(problem.Code):
		return rejected // the status is the target's
	case problem.Code == "AUTH010":
		return rejected // it concerns one domain
	case resp.StatusCode == http.StatusPaymentRequired:
		return accountFailure
	case billed:
		v.Retry = transport.NoRetry
	case problem.Code == "" && (resp.StatusCode == http.StatusGatewayTimeout || resp.StatusCode == 524):
		// A gateway has stopped waiting, and the request may still be running.
	case resp.StatusCode >= http.StatusInternalServerError && v.Retry != transport.NoRetry && isRead(resp.Request):
		v.Retry = transport.RetryHarmless // other methods may have reached the scraped site
	}
	return v
}

// CheckZenRowsEnv checks ZENROWS_API_KEY as [CheckEnv] does.
func CheckZenRowsEnv() error { return CheckEnv(zenRowsEnv) }
