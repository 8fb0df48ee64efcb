package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/internal/stage"
	"github.com/holdfast/holdfast/policy"
)

// A Mux is one RoundTripper for a whole program: it sends each request through the [Transport] for
// its host. presets.ByHost makes one that knows the vendors. It is safe for concurrent use.
//
// A Mux may be http.DefaultTransport, unless the program has code that asserts that variable to be
// an *http.Transport without checking.
type Mux struct {
	opts  []Option // for every transport
	other string   // the name of the member for any other host
	// running ends at Shutdown. The guards watch it, so it also reaches those that have been replaced.
	running  context.Context
	shutDown context.CancelFunc

	mu       sync.RWMutex
	members  map[string]*member // by name
	names    map[string]string  // of members, by hostKey
	fromFile map[string]*member // by hostKey
}

// A member is one of the transports of a Mux.
type member struct {
	*Transport
	cfg  Config
	opts []Option // beside the Mux's
	// For a policy file's host, preset gave cfg and usual gave opts. For the program's own they are nil.
	preset, usual *member
}

var errNoMux = errors.New("holdfast: the Mux is nil or did not come from NewMux or presets.ByHost")

// NewMux returns a Mux that uses other for every host, until [Mux.Handle] says otherwise. opts apply
// to each of its transports. So give a fallback that suits only one of them to Handle instead.
func NewMux(other Config, opts ...Option) (*Mux, error) {
	if err := other.Validate(); err != nil {
		return nil, err
	}
	m := &Mux{opts: slices.Clone(opts), other: other.Name, members: map[string]*member{}, names: map[string]string{}}
	httpx.DefaultBase() // copies the settings of http.DefaultTransport before the Mux takes its place
	m.running, m.shutDown = context.WithCancel(context.Background())
	m.running.Done() // makes its channel here, and not in the synctest bubble of some call
	if err := m.Handle(other, nil); err != nil {
		return nil, err
	}
	return m, nil
}

// Handle sends the requests for hosts through a new transport for cfg, with opts after the Mux's
// own. A Mux has one transport for each Name, so cfg also takes over the hosts of an earlier
// configuration of that name, and starts afresh. New hosts that have options or Rules.Sign of their own
// therefore need a new Name, so that their credentials go to no other host.
//
// A host is a whole name or address, in any letter case, and never stands for its subdomains.
// With a port it matches only that port, and wins over the host alone.
func (m *Mux) Handle(cfg Config, hosts []string, opts ...Option) error {
	if !m.made() {
		return errNoMux
	}
	names := map[string]string{}
	for i, host := range hosts {
		key, err := hostKey(host)
		if err != nil {
			return fmt.Errorf("holdfast: %q: hosts[%d] %w", cfg.Name, i, err)
		}
		names[key] = cfg.Name
	}
	t, err := m.newMember(cfg, opts)
	if err != nil {
		return err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if len(hosts) == 0 && m.members[cfg.Name] == nil && cfg.Name != m.other {
		return fmt.Errorf("holdfast: %q needs a host, since the Mux has no configuration of that name to replace", cfg.Name)
	}
	hasOthers := cfg.Name == m.other
	for key, name := range m.names {
		hasOthers = hasOthers || (name == cfg.Name && names[key] == "")
	}
	if len(hosts) > 0 && hasOthers && (len(opts) > 0 || cfg.Rules.Sign != nil) {
		return fmt.Errorf("holdfast: %q has other hosts, which would get the options and Rules.Sign that are given for these: change Config.Name", cfg.Name)
	}
	m.members[cfg.Name] = t
	maps.Copy(m.names, names)
	return nil
}

func (m *Mux) newMember(cfg Config, opts []Option) (*member, error) {
	t, err := New(cfg, slices.Concat(m.opts, opts)...)
	if err != nil {
		return nil, err
	}
	circuit.Of(t.Guard()).ShutDownWith(m.running)
	cfg.Policy = t.Guard().Policy() // the caller may change its slices
	return &member{Transport: t, cfg: cfg, opts: slices.Clone(opts)}, nil
}

func (m *Mux) made() bool { return m != nil && m.other != "" }

var hostPattern = regexp.MustCompile(`^([\pL\d_-]+(\.[\pL\d_-]+)*\.?|\[[\da-fA-F:.]+\])(:[1-9]\d{0,4})?$`)

// hostKey returns the one spelling of a host, which may have a port. The error does not quote it,
// as it may be a URL with a secret.
func hostKey(host string) (string, error) {
	if !hostPattern.MatchString(host) {
		return "", errors.New("must be a host such as api.example.com or 10.0.0.7:8443, with no scheme, path or wildcard")
	}
	u := &url.URL{Host: host}
	if u.Port() == "" {
		return hostName(u), nil
	}
	return net.JoinHostPort(hostName(u), u.Port()), nil
}

func hostName(u *url.URL) string { return strings.TrimSuffix(strings.ToLower(u.Hostname()), ".") }

var usualPorts = map[string]string{"http": "80", "https": "443"}

func (m *Mux) memberFor(u *url.URL) *member {
	name := hostName(u)
	withPort := net.JoinHostPort(name, cmp.Or(u.Port(), usualPorts[u.Scheme]))
	m.mu.RLock()
	defer m.mu.RUnlock()
	return cmp.Or(m.fromFile[withPort], m.members[m.names[withPort]], m.fromFile[name], m.members[m.names[name]], m.members[m.other])
}

// RoundTrip implements http.RoundTripper.
func (m *Mux) RoundTrip(req *http.Request) (*http.Response, error) {
	if !m.made() {
		return broken{errNoMux}.RoundTrip(req)
	}
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	t := m.memberFor(req.URL)
	if t.isSending(req) {
		// Its base has turned to http.DefaultTransport, and found the Mux there.
		return httpx.DefaultBase().RoundTrip(req)
	}
	if nesting(req.Context()) >= maxNesting {
		return broken{errCircling}.RoundTrip(req)
	}
	return t.RoundTrip(req)
}

// maxNesting is far more calls, one inside another, than any program means to make.
const maxNesting = 16

var errCircling = redact.Plain("holdfast: a request keeps coming back to the Mux; " +
	"a base that changes requests needs a transport of its own, not http.DefaultTransport")

// nesting returns how many attempts are sending a request under ctx.
func nesting(ctx context.Context) (n int) {
	for a := stage.Sending(ctx); a != nil; a = a.Call.Outer {
		n++
	}
	return n
}

// isSending reports whether req has already been through t.
func (t *member) isSending(req *http.Request) bool {
	above := attemptOf(stage.Sending(req.Context()))
	return above != nil && above.Call.Guard == circuit.Of(t.Guard()) && sameTarget(above.x.req, req)
}

// Client returns a client to hand to any SDK. See [Transport.Client].
func (m *Mux) Client() *http.Client {
	return &http.Client{Transport: m, CheckRedirect: checkRedirect}
}

// ClientFor is like [Transport.ClientFor].
func (m *Mux) ClientFor(ctx context.Context) *http.Client {
	if ctx == nil {
		return m.Client()
	}
	return &http.Client{Transport: &bound{Next: httpx.NewNext(m), ctx: ctx}, CheckRedirect: checkRedirect}
}

// Guards returns the guards that the Mux has now: the program's in order of name, and then those
// of a policy file.
func (m *Mux) Guards() []*policy.Guard {
	if !m.made() {
		return nil
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	return append(guardsOf(m.members), guardsOf(m.fromFile)...)
}

func guardsOf(members map[string]*member) (guards []*policy.Guard) {
	for _, key := range slices.Sorted(maps.Keys(members)) {
		guards = append(guards, members[key].Guard())
	}
	return guards
}

// CloseIdleConnections closes the idle connections of each transport's base.
func (m *Mux) CloseIdleConnections() {
	if !m.made() {
		return
	}
	m.mu.RLock()
	all := slices.AppendSeq(slices.Collect(maps.Values(m.members)), maps.Values(m.fromFile))
	m.mu.RUnlock()
	for _, t := range all {
		t.CloseIdleConnections()
	}
}

// Shutdown ends the waits of the calls to every host, as [policy.Guard.Shutdown] describes. It suits
// http.Server.RegisterOnShutdown.
func (m *Mux) Shutdown() {
	if m.made() {
		m.shutDown()
	}
}
