package reload_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/reload"
	"github.com/holdfast/holdfast/presets"
)

// wantRefused checks which of the circuits a, b and c refuse a call.
func wantRefused(t *testing.T, g *policy.Guard, want string) {
	t.Helper()
	var got string
	for _, key := range []string{"a", "b", "c"} {
		_, err := policy.Do(policy.ContextWithCircuit(t.Context(), key), g, func(context.Context) (int, error) { return 0, nil })
		if errors.Is(err, policy.ErrOpen) {
			got += key
		}
	}
	if got != want {
		t.Errorf("the circuits %q refuse calls, want %q", got, want)
	}
}

func TestForceOpenFollowsTheFile(t *testing.T) {
	for _, p := range []policy.Policy{search(), {Name: "search"}} {
		g := newGuard(t, p)
		for _, step := range []struct{ value, want string }{
			{"[c, a]", "ac"}, {"true", "abc"}, {"[b]", "b"}, {"false", ""}, {"on", "abc"}, {"[]", ""},
		} {
			must(t, apply(t, "search: {force_open: "+step.value+"}", g))
			wantRefused(t, g, step.want)
		}
	}
}

func TestFileAndHandDoNotLiftEachOther(t *testing.T) {
	var log testkit.Log
	g := newGuard(t, search(), policy.WithLogger(log.Logger()))
	must(t, apply(t, "search: {force_open: true}", g))
	if s := g.Stats(); s.State != policy.Open {
		t.Errorf("before any call the state is %v", s.State)
	}
	g.Release()
	g.ForceClosed("a")
	g.ForceOpen("b")
	must(t, g.Update(search()))
	must(t, apply(t, "search: {force_open: true}", g))
	if err := apply(t, "search: {timeout: 1}", g); err == nil {
		t.Error("a wrong file gave no error")
	}
	wantRefused(t, g, "abc")
	if c := g.Stats().Circuits[2]; !c.Forced || c.State != policy.Open {
		t.Errorf("circuit c is %+v", c)
	}
	must(t, apply(t, "{}", g))
	wantRefused(t, g, "b")
	if log.Count("force_open: false → true") != 1 || log.Count("force_open: true → false") != 1 {
		t.Errorf("want each change once in:\n%s", &log)
	}
}

func TestFileLiftsTheForceOpenOfItsBase(t *testing.T) {
	g, w := newGuard(t, search()), reload.Watcher{Base: []string{saved(t, "base.yaml", "search: {force_open: true}")}}
	for text, want := range map[string]string{"{}": "abc", "search: {force_open: false}": "", "search: {force_open: [a]}": "a"} {
		must(t, w.Apply(saved(t, "own.yaml", text), g))
		wantRefused(t, g, want)
	}
}

func TestAURLThatIsForcedOpenShowsNoSecret(t *testing.T) {
	const hook, other = "https://hooks.test/services/hunter2", "https://hooks.test/services/other"
	const written = "https://user:hunter2@hooks.test/services/hunter2?key=hunter2"
	for name, force := range map[string]func(g *policy.Guard, open bool){
		"by the file": func(g *policy.Guard, open bool) {
			must(t, apply(t, fmt.Sprintf("search: {force_open: [%q]}", map[bool]string{true: written, false: "none"}[open]), g))
		},
		"by hand": func(g *policy.Guard, open bool) {
			map[bool]func(...string){true: g.ForceOpen, false: g.Release}[open](written)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, presets.Default("search"), holdfasttest.Healthy)
			force(r.Guard(), true)
			err := testkit.Get(t.Context(), r.Client(), hook)
			testkit.Equal(t, "refused", errors.Is(err, policy.ErrOpen), true)
			must(t, testkit.Get(t.Context(), r.Client(), other))
			if shown := fmt.Sprint(policy.Redact(err), r.Stats(), r.Log.String()); strings.Contains(shown, "hunter2") {
				t.Errorf("the secret shows in %s", shown)
			}
			force(r.Guard(), false)
			must(t, testkit.Get(t.Context(), r.Client(), hook))
		})
	}
}

func TestAForceOpenThatLooksMistypedIsWarnedOf(t *testing.T) {
	for value, warned := range map[string]bool{"[true]": true, `["a.test, b.test"]`: true, `["a.test/v1*"]`: true, `["https://a.test/{id}"]`: true, `["GET /v1/{id}"]`: false} {
		var log testkit.Log
		must(t, reload.Watcher{Logger: log.Logger()}.Apply(saved(t, "p.yaml", "search: {force_open: "+value+"}"), newGuard(t, search())))
		testkit.Equal(t, "a warning of "+value, strings.Contains(log.String(), "may stop nothing"), warned)
	}
}
