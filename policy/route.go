package policy

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
)

const (
	maxRoutes       = 500
	maxPatternBytes = 200
)

// A Route gives some HTTP requests sections and a circuit of their own. That circuit's key is
// the requests' usual key, such as their host, followed by Match.
type Route struct {
	// Match is a pattern of [http.ServeMux], such as "POST /v1/reports/{id}". The most
	// specific pattern wins. It also names the route's spans and metrics.
	Match string
	// Repeatable says that the requests may take effect twice without harm, as a search
	// or a GraphQL query by POST may.
	Repeatable bool

	// Each section that is not nil takes the place of the policy's, or a period's, whole.
	// Without a Limit of its own, the route shares the limits of the other requests.
	Timeout *Timeout
	Retry   *Retry
	Breaker *Breaker
	Limit   *Limit
}

func (r *Route) sections() sections { return sections{&r.Timeout, &r.Retry, &r.Breaker, &r.Limit} }

// A pattern is the handler of a route in a ServeMux, which is only ever asked to match.
type pattern struct {
	http.Handler
	match string
}

// matcher returns a function that gives the Match of a request's route, or "". It is nil if
// there are no routes. They must be valid.
func matcher(routes []Route) func(*http.Request) string {
	if len(routes) == 0 {
		return nil
	}
	mux := http.NewServeMux()
	for _, r := range routes {
		_ = register(mux, r.Match)
	}
	// A mux is slow to find nothing. This fails if a route already matches everything.
	_ = register(mux, "")
	return func(req *http.Request) string {
		// A server's request always has these two, and a client's need not.
		asked := http.Request{Method: cmp.Or(req.Method, http.MethodGet), Host: strings.ToLower(req.URL.Host), URL: req.URL}
		// A server would redirect a path that is not clean, and then one that lacks its last slash.
		for _, end := range [...]string{"", "/", ""} {
			handler, _ := mux.Handler(&asked)
			if p, ok := handler.(*pattern); ok {
				return p.match
			}
			if strings.HasSuffix(req.URL.Path, "/") {
				end = "/"
			}
			asked.URL = &url.URL{Path: strings.TrimSuffix(path.Clean("/"+req.URL.Path), "/") + end}
		}
		return ""
	}
}

// register returns what mux has against match. An empty one stands for all other requests.
func register(mux *http.ServeMux, match string) (problem error) {
	defer func() {
		if v := recover(); v != nil {
			problem = fmt.Errorf("%v", v)
		}
	}()
	mux.Handle(cmp.Or(match, "/"), &pattern{match: match})
	return nil
}

func validateRoutes(c checker, routes []Route) {
	if len(routes) > maxRoutes {
		c.add("Routes", "must have at most %d routes, not %d", maxRoutes, len(routes))
		return
	}
	mux := http.NewServeMux()
	for i, r := range routes {
		c := c.within(fmt.Sprintf("Routes[%d]", i))
		if problem := patternProblem(r.Match); problem != "" {
			c.add("Match", `must be a pattern such as "POST /v1/reports/{id}", but %.200q %s`, r.Match, problem)
		} else if register(mux, r.Match) != nil {
			c.add("Match", "must not conflict with another, but %q and %q match some of the same requests, and neither is more specific", r.Match, rival(r.Match, routes[:i]))
		}
		r.sections().validate(c)
	}
}

// patternProblem also finds what a ServeMux takes, but could never match.
func patternProblem(match string) string {
	if match == "" || len(match) > maxPatternBytes {
		return fmt.Sprintf("is empty, or over %d bytes", maxPatternBytes)
	}
	words := strings.Fields(match)
	method, target := "", match
	if len(words) > 1 {
		method, target = words[0], words[1]
	}
	host, _, _ := strings.Cut(target, "/")
	switch {
	case strings.TrimSpace(match) != match || len(words) > 2:
		return "has a space out of place"
	case method != strings.ToUpper(method):
		return "has a method in lower case"
	case strings.Contains(host, ":") || host != strings.ToLower(host):
		return "has a scheme, a port or a capital in its host"
	case strings.Contains(target, "?"):
		return "has a query"
	}
	if err := register(http.NewServeMux(), match); err != nil {
		return "is wrong: " + strings.TrimPrefix(err.Error(), fmt.Sprintf("parsing %q: ", match))
	}
	return ""
}

// rival returns the earlier pattern that match conflicts with. The mux's own words would
// name our source files.
func rival(match string, earlier []Route) string {
	for _, r := range earlier {
		if mux := http.NewServeMux(); r.Match != "" && register(mux, r.Match) == nil && register(mux, match) != nil {
			return r.Match
		}
	}
	return ""
}
