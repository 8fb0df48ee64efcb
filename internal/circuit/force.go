package circuit

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/redact"
)

// Force is a manual setting that overrides the breaker's rule.
type Force = breaker.Force

// The manual settings.
const (
	Released     = breaker.Released
	ForcedOpen   = breaker.ForcedOpen
	ForcedClosed = breaker.ForcedClosed
)

// Force sets the circuits that names stand for. With no name it sets them all,
// and those yet to be made. Each starts again with no record.
func (g *Guard) Force(f Force, names []string) {
	keys := g.keysOf(names)
	change := fleet.ManualChange{Whole: len(keys) == 0, All: f, Circuits: map[string]Force{}}
	if f != ForcedOpen { // which reaches the routes by itself, even those added later
		keys = g.withRoutes(keys)
	}
	for _, key := range keys {
		change.Circuits[boundKey(key)] = f
	}
	now := time.Now()
	var circuits []*Circuit
	if g.syncer != nil {
		g.syncer.Force(change)
		circuits = g.covered(change, now)
	} else {
		g.setDefault(change)
		circuits = g.covered(change, now)
		for _, c := range circuits {
			c.whole.Force(now, c.rule(now), f)
		}
	}
	var sweep breaker.Sweep
	for _, c := range circuits {
		sweep.Wait(c.whole.Circuit)
		c.followRestart()
	}
}

// covered returns the circuits that change applies to, making those that it names.
func (g *Guard) covered(change fleet.ManualChange, now time.Time) (circuits []*Circuit) {
	for _, key := range slices.Sorted(maps.Keys(change.Circuits)) {
		circuits = append(circuits, g.circuit(key, now))
	}
	if change.Whole {
		circuits, _ = g.circuits.all()
	}
	return circuits
}

// setDefault keeps what a change means for the calls that have no circuit yet.
func (g *Guard) setDefault(change fleet.ManualChange) {
	t := &g.circuits
	t.mu.Lock()
	defer t.mu.Unlock()
	if change.Whole {
		t.forced, t.opened = change.All, nil
	}
	for key, f := range change.Circuits {
		if f != ForcedOpen {
			delete(t.opened, key)
			continue
		}
		if t.opened == nil {
			t.opened = map[string]bool{}
		}
		t.opened[key] = true
	}
	g.anyOpened.Store(len(t.opened) > 0)
}

// foldKey gives one spelling to the ways in which people write a key, a host or a URL.
func foldKey(key string) string {
	key = strings.ToLower(strings.TrimSpace(key))
	if u, err := url.Parse(key); err == nil && u.Host != "" {
		key = u.Host + u.Path
	}
	host, rest, _ := strings.Cut(key, "/")
	host = strings.TrimSuffix(strings.TrimSuffix(host, ":443"), ":80")
	return boundKey(strings.TrimSuffix(host, ".") + strings.TrimSuffix(path.Clean("/"+rest), "/"))
}

// urlKey returns the key of the circuit that stops the calls under a URL, given its foldKey. Keys are
// shown and stored, and the path may be a secret, as a webhook's is.
func urlKey(folded string) string {
	host, rest, _ := strings.Cut(folded, "/")
	masked := redact.Path("/" + rest)
	if masked == "/"+rest {
		return folded
	}
	sum := sha256.Sum256([]byte(folded))
	return boundKey(fmt.Sprintf("%s%s %x", host, masked, sum[:6]))
}

// keysOf returns the keys of the circuits that names stand for, however they are spelt. A name with
// no circuit yet may be a key as it is, or in its one spelling.
func (g *Guard) keysOf(names []string) (keys []string) {
	circuits, _ := g.circuits.all()
	spellings := map[string][]string{}
	for _, c := range circuits {
		folded := foldKey(c.key)
		spellings[folded] = append(spellings[folded], c.key)
	}
	for _, name := range names {
		folded := foldKey(name)
		known := slices.Concat(spellings[folded], spellings[foldKey(urlKey(folded))])
		switch {
		case known != nil:
			keys = append(keys, known...)
		case strings.Contains(name, "://") && (urlKey(folded) != folded || strings.ContainsAny(name, "@?#")):
			keys = append(keys, urlKey(folded)) // and not as it is, since it may hold a secret
		default:
			keys = append(keys, folded, name)
		}
	}
	return keys
}

// forcedOpenKey returns the key of the circuit that a call belongs on: one that is forced open, by the
// file or by hand, and names the call's key, its route, its host or the start of its URL. If there
// is none, that is key itself. u may be nil.
func (g *Guard) forcedOpenKey(key, route string, u *url.URL) (_ string, found bool) {
	file, t := g.fileForce.Load(), &g.circuits
	if !g.anyOpened.Load() && (file == nil || len(file.Keys) == 0) {
		return key, false
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, name := range namesOf(key, route, u) {
		if t.opened[name] || file.covers(name) {
			return name, true
		}
	}
	return key, false
}

// Stopped returns the refusal of a circuit that is forced open and names a call, or nil. The call
// may be on another, because it began before that, or is part of a call that is.
func (g *Guard) Stopped(key, route string, u *url.URL) error {
	name, found := g.forcedOpenKey(key, route, u)
	if !found {
		return nil
	}
	return g.circuit(name, time.Now()).whole.refusing()
}

// namesOf lists the names by which a call can be stopped.
func namesOf(key, route string, u *url.URL) []string {
	names := []string{key, foldKey(key), urlKey(foldKey(key))}
	if route != "" {
		names = append(names, route, foldKey(route), routeKey(key, route))
	}
	if u == nil {
		return names
	}
	start := foldKey(u.Host)
	for segment := range strings.SplitSeq(strings.ToLower(path.Clean("/" + u.Path)[1:])+"/", "/") {
		if len(start) > maxKeyBytes {
			break
		}
		names = append(names, urlKey(start), start)
		start += "/" + segment
	}
	return names
}
