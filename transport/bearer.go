package transport

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/stage"
)

// Bearer returns a value for Rules.Sign that adds a token from fetch to the requests for the
// given origins, such as "https://api.example.com", and to no others. A request that has an
// Authorization header keeps it.
//
// The token is kept until shortly before it expires, or until it is refused: with a 401, gRPC's
// Unauthenticated, or what Rules.Inspect judges an AccountFailure. One fetch then serves all calls,
// and the retry layer sends each refused request again, whatever its method. A call waits for a
// token only within its own time, and a failure to get one is not held against the API.
//
// A new token may not have reached every server, so a request that it fails goes once more when
// the token is 1.5 s old. After that the caller gets the refusal, and nothing is fetched for 5 s.
// Each sending is a retry, so it needs an attempt left and a body that can be sent again.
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
	return func(req *http.Request) error {
		if !allowed[originOf(req.URL)] || req.Header.Get("Authorization") != "" || tokens.isFetching(req.Context()) {
			return nil
		}
		t, err := tokens.get(req.Context())
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+t.value)
		if a := attemptOf(stage.AttemptIn(req.Context())); a != nil {
			a.x.root.token.Store(t)
		}
		return nil
	}, nil
}

func originOf(u *url.URL) string { return u.Scheme + "://" + standardRules.circuitKey(u) }

// judgeToken tells the token of a's request how it fared under v. It reports whether the request is
// to go again, with another token or once this one has spread, and after how long.
func (a *attempt) judgeToken(v Verdict) (again bool, wait time.Duration) {
	root, status := a.x.root, a.resp.StatusCode
	t := root.token.Load()
	refused := status == http.StatusUnauthorized || v.unauthenticated || (status < http.StatusBadRequest && v.Outcome == AccountFailure)
	switch {
	case t == nil:
		return false, 0
	case !refused:
		t.accepted.Store(true)
		return false, 0
	case v.Outcome == Rejected && !v.unauthenticated:
		return false, 0 // the token is not what is wrong
	case a.Start().Before(t.spreadAt) && (root.renewed.Load() || !t.accepted.Load()):
		return a.Call.Retried(), time.Until(t.spreadAt)
	case root.renewed.Load():
		t.spare()
		return false, 0
	}
	again = t.reject() && a.Call.Retried()
	if again {
		root.renewed.Store(true)
	}
	return again, 0
}
