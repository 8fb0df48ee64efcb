package engine

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// A route ties a circuit to one of the policy's Routes.
type route struct {
	pattern string
	base    *circuit // where its calls would be without the route
}

// RouteOf returns the pattern of the policy's route for req, or "".
func (g *Guard) RouteOf(req *http.Request) string {
	if match := g.plan.Load().Match; match != nil {
		return match(req)
	}
	return ""
}

// For returns the settings of the route with the given pattern, or s if there is none.
func (s *Settings) For(pattern string) *Settings {
	if pattern == "" {
		return s
	}
	if own := s.Routes[pattern]; own != nil {
		return own
	}
	return s
}

// settings returns those of the circuit at now.
func (c *circuit) settings(now time.Time) *Settings {
	s := c.guard.settings(now)
	if r := c.route.Load(); r != nil {
		return s.For(r.pattern)
	}
	return s
}

func (c *circuit) rule(now time.Time) *breaker.Rule { return &c.settings(now).Breaker }

// limits returns the circuit whose limits apply to c's calls under s.
func (c *circuit) limits(s *Settings) *circuit {
	if r := c.route.Load(); r != nil && !s.OwnLimit {
		return r.base
	}
	return c
}

// forRoute returns the circuit of those of c's calls that match pattern. A circuit that is
// forced open keeps the calls of its routes, so that one switch stops them all.
func (c *circuit) forRoute(ctx context.Context, pattern string, now time.Time) *circuit {
	if c.breaker.shared != nil {
		c.breaker.shared.CatchUp(ctx, now)
	}
	if c.forcedOpen() {
		return c
	}
	if c.used.Load() < now.Add(-time.Second).UnixNano() {
		c.used.Store(now.UnixNano()) // or it would be the first to be evicted
	}
	var room [maxKeyBytes]byte
	own := c.guard.circuits.findBytes(appendRouteKey(room[:0], c.key, pattern))
	if own == nil {
		own = c.guard.circuit(string(appendRouteKey(nil, c.key, pattern)), now)
	}
	if r := own.route.Load(); r == nil || r.base != c {
		own.route.Store(&route{pattern, c})
	}
	return own
}

func appendRouteKey(b []byte, key, pattern string) []byte {
	if key != "" {
		b = append(append(b, key...), ' ')
	}
	return append(b, pattern...)
}

func (c *circuit) forcedOpen() bool {
	return !c.breaker.Closed() && (c.breaker.LastStatus().Forced == ForcedOpen || c.guard.fileForce.Load().covers(c.key))
}

// recheckRoutes has the calls that wait on c's routes ask again whether they are refused.
func (c *circuit) recheckRoutes(s *Settings) {
	for pattern := range s.Routes {
		if r := c.guard.circuits.findBytes(appendRouteKey(nil, c.key, pattern)); r != nil {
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
			all = append(all, string(appendRouteKey(nil, key, pattern)))
		}
	}
	return all
}
