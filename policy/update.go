package policy

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/invalid"
)

// Update replaces the guard's policy with a copy of p, atomically, and logs what
// changed. Circuits keep their state, their windows and their counters. A call
// under way keeps the timeouts and retries that it began with.
//
// If p is invalid or has another Name, Update returns an error and changes nothing.
func (g *Guard) Update(p Policy) error {
	if g.inner() == nil {
		return call.ErrNoGuard
	}
	problems := &invalid.Error{Name: p.Name}
	if p.Name != g.inner().Name() {
		problems.Add("Name", "must stay %q", g.inner().Name())
	}
	p.validate(problems)
	if problems.Err() != nil {
		return problems
	}
	g.inner().Update(p.plan(), func(old *circuit.Plan) string {
		before, _ := old.Source.(Policy)
		return changes(before, p)
	})
	return nil
}

// changes lists the fields that differ, or returns "" if none does.
func changes(before, after Policy) string {
	was, is := map[string]string{}, map[string]string{}
	flatten(was, "", reflect.ValueOf(before))
	flatten(is, "", reflect.ValueOf(after))
	all := maps.Clone(was)
	maps.Copy(all, is)
	var list []string
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if was[path] != is[path] {
			list = append(list, fmt.Sprintf("%s: %s → %s", path, cmp.Or(was[path], "unset"), cmp.Or(is[path], "unset")))
		}
	}
	return strings.Join(list, ", ")
}

// flatten adds each field of v that is not zero to values, by its path.
func flatten(values map[string]string, path string, v reflect.Value) {
	switch {
	case v.IsZero() || (v.Kind() == reflect.Slice && v.Len() == 0):
	case v.Kind() == reflect.Pointer && v.Elem().IsZero():
		values[path] = "off"
	case v.Kind() == reflect.Pointer:
		flatten(values, path, v.Elem())
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			flatten(values, strings.TrimPrefix(path+"."+field.Name, "."), value)
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for i := range v.Len() {
			flatten(values, fmt.Sprintf("%s[%d]", path, i), v.Index(i))
		}
	default:
		values[path] = fmt.Sprint(v)
	}
}
