package reload

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/policy"
)

// Apply reads the file at path and updates every guard: one with no entry
// returns to the policy that it was built with. If the file has a mistake, Apply
// changes nothing, and its error gives the line and cause of each.
//
// An entry that names none of the guards is a mistake, so pass them all at once.
func Apply(path string, guards ...*policy.Guard) error {
	if err := checkGuards(guards); err != nil {
		return err
	}
	return read(path).apply(guards)
}

func checkGuards(guards []*policy.Guard) error {
	if len(guards) == 0 {
		return errors.New("holdfast: reload needs at least one guard")
	}
	for i, g := range guards {
		if engine.Of(g) == nil {
			return fmt.Errorf("%w (guard %d of %d)", engine.ErrNoGuard, i+1, len(guards))
		}
	}
	return nil
}

func (f file) apply(guards []*policy.Guard) error {
	if f.err != nil {
		return f.err
	}
	r := &report{path: f.path}
	policies := resolve(r, f.text, guards)
	if err := r.err(); err != nil {
		return err
	}
	var err error
	for i, g := range guards {
		// Update makes the checks that resolve has just made.
		err = errors.Join(err, g.Update(policies[i]))
	}
	return err
}

// resolve returns the policy that text gives each guard.
func resolve(r *report, text string, guards []*policy.Guard) []policy.Policy {
	policies := make([]policy.Policy, len(guards))
	byName := map[string][]*policy.Policy{}
	for i, g := range guards {
		policies[i], _ = engine.Of(g).FirstPlan().Source.(policy.Policy)
		name := foldName(policies[i].Name)
		byName[name] = append(byName[name], &policies[i])
	}
	root := parse(r, text)
	if root == nil {
		return nil
	}
	names := slices.Sorted(maps.Keys(byName))
	top := newDecoder(r, "the file", maxValues+len(guards))
	for _, entry := range top.pairs(root, foldName) {
		if r.full {
			break
		}
		name := entry.key.Value
		named := byName[foldName(name)]
		for _, p := range named {
			d := newDecoder(r, p.Name, maxValues)
			d.entry(entry, p)
			d.validate(*p)
		}
		if named == nil {
			r.add(entry.key.Line, "no guard is named %s%s", quoteKey(name), hint(foldName(name), names))
			d := newDecoder(r, quoteKey(name), maxValues)
			d.foreign = true
			d.entry(entry, new(policy.Policy)) // for its other mistakes
		}
	}
	return policies
}

// foldName goes through upper case for the letters that have two lower forms.
func foldName(name string) string { return strings.ToLower(strings.ToUpper(name)) }
