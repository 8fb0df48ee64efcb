package dashboard

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// An Option configures [Handler].
type Option func(*handler)

// WithControls adds buttons that force circuits open or closed and release them.
// authorize is asked about each press, and nothing else. It returns who is
// asking, for the log, and whether they may. Nil leaves the page read-only.
func WithControls(authorize func(*http.Request) (who string, ok bool)) Option {
	return func(h *handler) { h.authorize = authorize }
}

// WithLogger sends the record of who used the controls to logger instead of
// [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(h *handler) { h.logger = logger }
}

// WithMux adds the guards of mux to the page, including those that it is given later.
func WithMux(mux *transport.Mux) Option {
	return func(h *handler) { h.muxes = append(h.muxes, mux) }
}

type handler struct {
	muxes     []*transport.Mux
	guards    roster
	authorize func(*http.Request) (who string, ok bool) // nil is read-only
	logger    *slog.Logger                              // nil is the default logger of the moment
	origins   *http.CrossOriginProtection
	denials   *denials
}

// Handler returns the dashboard of guards. It ignores the request's path, so it
// works wherever it is mounted. With the query ?get=stats it answers with a JSON
// array of each guard's [policy.Stats].
//
// It runs no goroutine and keeps nothing for a viewer. If a guard is nil, it logs
// which one, and answers every request with that error.
func Handler(guards []*policy.Guard, opts ...Option) http.Handler {
	h := &handler{origins: http.NewCrossOriginProtection(), denials: newDenials()}
	for _, opt := range opts {
		if opt != nil {
			opt(h)
		}
	}
	guards = slices.Clone(guards)
	if _, err := h.showing(guards); err != nil {
		h.log().Error("dashboard cannot start", "error", err)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		current, err := h.showing(guards)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		current.ServeHTTP(w, r)
	})
}

// showing returns a copy of h for guards, and for those that its muxes have now.
func (h *handler) showing(guards []*policy.Guard) (_ *handler, err error) {
	for _, mux := range h.muxes {
		own := mux.Guards()
		if own == nil {
			return nil, errors.New("holdfast: the Mux of dashboard.WithMux is nil or a zero value")
		}
		guards = slices.Concat(guards, own)
	}
	current := *h
	current.guards, err = newRoster(guards)
	return &current, err
}

func (h *handler) log() *slog.Logger { return cmp.Or(h.logger, slog.Default()) }

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	switch {
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		h.get(w, r)
	case h.authorize == nil:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "this dashboard is read-only", http.StatusMethodNotAllowed)
	case r.Method == http.MethodPost:
		h.control(w, r)
	default:
		header.Set("Allow", "GET, HEAD, POST")
		http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
	}
}

// get routes by the query. The path cannot tell a prefix from a route, and a
// router may send only the mount point itself here.
func (h *handler) get(w http.ResponseWriter, r *http.Request) {
	values := r.URL.Query()
	switch what := values.Get("get"); what {
	case "stats":
		stats := make([]policy.Stats, len(h.guards))
		for i, g := range h.guards {
			stats[i] = g.Stats()
		}
		writeJSON(w, stats)
	case "live":
		q, err := parseQuery(values)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		v := h.guards.view(q)
		v.Controls = h.authorize != nil
		writeJSON(w, v)
	default:
		serveAsset(w, what)
	}
}

func writeJSON(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v) // it fails only if the viewer has gone
}
