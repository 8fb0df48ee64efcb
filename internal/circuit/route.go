package circuit

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
)

// A route ties a circuit to one of the policy's Routes.
type route struct {
	pattern string
	base    *Circuit // where its calls would be without the route
}

// RouteOf returns the pattern of the policy's route for req, or "".
func (g *Guard) RouteOf(req *http.Request) string {
	if match := g.plan.Load().Match; match != nil {
		return match(req)
	}
	return ""
}

// settings returns those of the circuit at now.
func (c *Circuit) settings(now time.Time) *call.Settings {
	s := c.guard.settings(now)
	if r := c.route.Load(); r != nil {
		return s.For(r.pattern)
	}
	return s
}

func (c *Circuit) rule(now time.Time) *breaker.Rule { return &c.settings(now).Breaker }

// limits returns the circuit whose limits apply to c's calls under s.
func (c *Circuit) limits(s *call.Settings) *Circuit {
	if r := c.route.Load(); r != nil && !s.OwnLimit {
		return r.base
	}
	return c
}

// Find returns the circuit for a key, and for the pattern of a route, which may be empty. u is nil
// for a plain function.
func (g *Guard) Find(ctx context.Context, now time.Time, key, pattern string, u *url.URL) *Circuit {
	key, _ = g.forcedOpenKey(key, pattern, u)
	c := g.circuit(key, now)
	if pattern == "" {
		return c
	}
	return c.forRoute(ctx, pattern, now)
}

// forRoute returns the circuit of those of c's calls that match pattern. A circuit that is
// forced open keeps the calls of its routes, so that one switch stops them all.
func (c *Circuit) forRoute(ctx context.Context, pattern string, now time.Time) *Circuit {
	if c.whole.shared != nil {
		c.whole.shared.CatchUp(ctx, now)
	}
	if c.forcedOpen() {
		return c
	}
	if c.used.Load() < now.Add(-time.Second).UnixNano() {
		c.used.Store(now.UnixNano()) // or it would be the first to be evicted
	}
	own := c.guard.circuit(routeKey(c.key, pattern), now)
	if r := own.route.Load(); r == nil || r.base != c {
		own.route.Store(&route{pattern, c})
	}
	return own
}

func routeKey(key, pattern string) string {
	if key == "" {
		return pattern
	}
	return key + " " + pattern
}

func (c *Circuit) forcedOpen() bool {
	return !c.whole.Closed() && (c.whole.LastStatus().Forced == ForcedOpen || c.guard.fileForce.Load().covers(c.key))
}

// ForcedRefusal returns the error for c's calls if it is forced open, or else nil.
func (c *Circuit) ForcedRefusal() error {
	if !c.forcedOpen() {
		return nil
	}
	return c.whole.refusing()
}

// recheckRoutes has the calls that wait on c's routes ask again whether they are refused.
func (c *Circuit) recheckRoutes(s *call.Settings) {
	for pattern := range s.Routes {
		if r := c.guard.circuits.find(routeKey(c.key, pattern)); r != nil {
			r.recheck(time.Now())
		}
	}
}

// withRoutes returns keys, and the keys of their routes' circuits.
func (g *Guard) withRoutes(keys []string) []string {
	all := slices.Clone(keys)
	for _, key := range keys {
		if strings.Contains(key, "/") {
			continue // it is itself a route's
		}
		for pattern := range g.Settings().Routes {
			all = append(all, routeKey(key, pattern))
		}
	}
	return all
}
