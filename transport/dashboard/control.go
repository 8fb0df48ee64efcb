package dashboard

import (
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/policy"
)

const maxFormBytes = 4 << 10

var actions = map[string]func(g *policy.Guard, circuits ...string){
	"force-open":   (*policy.Guard).ForceOpen,
	"force-closed": (*policy.Guard).ForceClosed,
	"release":      (*policy.Guard).Release,
}

// A receipt answers a press that was carried out.
type receipt struct {
	// Sharing says how far it reached: the fleet has it only if this is Shared.
	Sharing circuit.Sharing `json:"sharing"`
}

// denials keeps whoever can reach the page from filling the log.
type denials struct {
	limit    *rate.Limiter
	unlogged atomic.Int64
}

func newDenials() *denials { return &denials{limit: rate.NewLimiter(rate.Every(10*time.Second), 10)} }

// control carries out one press of a button.
func (h *handler) control(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	formErr := r.ParseForm()
	action := r.PostForm.Get("action")
	t, found := h.guards.find(r.PostForm.Get("target"))

	var who string
	record := func(message string, more ...slog.Attr) {
		attrs := []slog.Attr{slog.String("who", visible(who)), slog.String("remote", r.RemoteAddr), slog.String("action", visible(action))}
		if found {
			attrs = append(attrs, slog.String("name", t.guard.label), slog.Bool("all_circuits", t.whole))
		}
		if t.key != "" {
			attrs = append(attrs, slog.String("circuit", visible(t.key)))
		}
		h.log().LogAttrs(r.Context(), slog.LevelWarn, message, append(attrs, more...)...)
	}
	deny := func(status int, reason string) {
		toLog := h.denials.limit.Allow()
		if toLog {
			record("dashboard control denied",
				slog.String("reason", reason), slog.Int64("unlogged", h.denials.unlogged.Swap(0)))
		} else {
			h.denials.unlogged.Add(1)
		}
		http.Error(w, reason, status)
	}

	if h.origins.Check(r) != nil {
		deny(http.StatusForbidden, "the request came from another origin")
		return
	}
	who, allowed := h.authorize(r)
	switch {
	case !allowed:
		deny(http.StatusForbidden, "not authorised")
	case formErr != nil:
		deny(http.StatusBadRequest, "the form is malformed or larger than 4 KiB")
	case actions[action] == nil:
		deny(http.StatusBadRequest, "action must be force-open, force-closed or release")
	case !found || !t.exists():
		deny(http.StatusNotFound, "no such guard or circuit")
	default:
		// First, so that the log has the cause before the change of state.
		record("dashboard control used")
		if t.whole {
			actions[action](t.guard.Guard)
		} else {
			actions[action](t.guard.Guard, t.key)
		}
		writeJSON(w, receipt{t.guard.inner().Snapshot().Sharing})
	}
}
