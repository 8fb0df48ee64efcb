package transport

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/holdfast/holdfast/internal/stage"
)

// Bearer returns a value for Rules.Sign that adds a token from fetch to the requests for the
// given origins, such as "https://api.example.com", and to no others. A request that has an
// Authorization header keeps it.
//
// The token is kept until shortly before it expires, or until it gets a 401. One fetch then
// serves all calls, and the retry layer sends each refused request again, once, whatever its
// method. A call waits for a token only within its own time, and a failure to get one is not
// held against the API.
//
// The second sending is a retry, so it needs an attempt left and a body that can be sent again.
// If the new token is refused too, the caller gets the 401, and nothing is fetched for 5 s.
func Bearer(fetch TokenFunc, origins ...string) (func(*http.Request) error, error) {
	if fetch == nil || len(origins) == 0 {
		return nil, errors.New("holdfast: Bearer needs a function, and at least one origin")
	}
	allowed := map[string]bool{}
	for i, origin := range origins {
		u, err := url.Parse(strings.TrimSuffix(origin, "/"))
		if err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Host == "" || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
			return nil, fmt.Errorf(`holdfast: origin %d of Bearer must be like "https://host", with no path`, i+1)
		}
		allowed[originOf(u)] = true
	}
	tokens := &tokenCache{fetch: fetch}
	return func(req *http.Request) (err error) {
		var t *token
		if allowed[originOf(req.URL)] && req.Header.Get("Authorization") == "" {
			if t, err = tokens.get(req.Context()); err != nil {
				return err
			}
			req.Header.Set("Authorization", "Bearer "+t.value)
		}
		if a := attemptOf(stage.AttemptIn(req.Context())); a != nil && t != nil {
			a.x.root.token.Store(t)
		}
		return nil
	}, nil
}

func originOf(u *url.URL) string { return u.Scheme + "://" + standardRules.circuitKey(u) }

// judgeToken tells the token of a's request how it fared under v. It reports whether the request is
// to go again with another.
func (a *attempt) judgeToken(v Verdict) (renewed bool) {
	root := a.x.root
	t := root.token.Load()
	switch {
	case t == nil:
		return false
	case a.resp.StatusCode != http.StatusUnauthorized:
		t.accepted.Store(true)
		return false
	case v.Outcome == Rejected:
		return false // the token is not what is wrong
	case root.renewed.Load():
		t.spare()
		return false
	case !t.reject() || !a.Call.Retried():
		return false
	}
	root.renewed.Store(true)
	return true
}
