package reload_test

import (
	"context"
	"errors"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/reload"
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
