package reload

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/muxfile"
	"github.com/holdfast/holdfast/policy"
)

// allKey names the entry that is for every guard.
const allKey = "all_guards"

// Apply is [Watcher.Apply] with the default settings.
func Apply(path string, guards ...*policy.Guard) error { return Watcher{}.Apply(path, guards...) }

// Apply reads the file at path once and updates every guard: one with no entry
// returns to the policy that it was built with. If the file has a mistake, Apply
// changes nothing, and its error gives the line and cause of each.
//
// Unless w.Shared is set, an entry that names none of the guards is a mistake.
func (w Watcher) Apply(path string, guards ...*policy.Guard) error {
	if err := w.check(guards); err != nil {
		return err
	}
	return w.apply(context.Background(), readSettled(w.paths(path)), w.with(guards))
}

func (w Watcher) check(guards []*policy.Guard) error {
	if w.Mux != nil && muxfile.Of(w.Mux) == nil {
		return errors.New("holdfast: Watcher.Mux did not come from transport.NewMux or presets.ByHost")
	}
	if len(w.with(guards)) == 0 {
		return errors.New("holdfast: reload needs at least one guard, or a Mux")
	}
	for i, g := range guards {
		if circuit.Of(g) == nil {
			return fmt.Errorf("%w (guard %d of %d)", call.ErrNoGuard, i+1, len(guards))
		}
	}
	return nil
}

// with returns guards, and those that the program has given w.Mux.
func (w Watcher) with(guards []*policy.Guard) []*policy.Guard {
	if w.Mux == nil {
		return guards
	}
	return slices.Concat(guards, muxfile.Of(w.Mux).Presets())
}

func (w Watcher) apply(ctx context.Context, files []file, guards []*policy.Guard) error {
	r, err := w.decode(files, guards)
	if err != nil {
		return err
	}
	if w.Mux != nil {
		if err := muxfile.Of(w.Mux).SetHosts(r.hosts); err != nil {
			return err
		}
	}
	for i, g := range guards {
		err = errors.Join(err, r.decoders[i].applyTo(g))
	}
	for _, n := range r.notes {
		w.log(ctx, n.level, n.message, "path", files[n.file].path, "line", n.line, "cause", n.cause)
	}
	return err
}

// A reading is what some files say.
type reading struct {
	report
	entries  [][]pair              // of each file
	decoders []*decoder            // one for each guard, and then for each of the hosts
	byName   map[string][]*decoder // by foldName
	hosts    []muxfile.Host
}

// decode reads files for guards, and changes nothing.
func (w Watcher) decode(files []file, guards []*policy.Guard) (*reading, error) {
	r := &reading{report: report{files: files}, entries: make([][]pair, len(files)), byName: map[string][]*decoder{}}
	for i, f := range files {
		if f.err != nil {
			return nil, f.err
		}
		r.current = i
		root := parse(&r.report, f.text)
		if root == nil {
			return nil, r.err()
		}
		r.entries[i] = newDecoder(&r.report, "the file", maxValues+len(guards)).pairs(root, foldName)
	}
	for _, g := range guards {
		r.addDecoder(builtWith(g))
	}
	if w.Mux != nil {
		r.addHosts(muxfile.Of(w.Mux))
	}
	for i, entries := range r.entries {
		r.current = i
		w.decodeFile(r, entries)
	}
	for _, d := range r.decoders {
		d.finish()
		d.validate()
	}
	return r, r.err()
}

func builtWith(g *policy.Guard) policy.Policy {
	p, _ := circuit.Of(g).FirstPlan().Source.(policy.Policy)
	return p
}

func (r *reading) addDecoder(p policy.Policy) *decoder {
	d := newDecoder(&r.report, p.Name, 2*maxValues*len(r.files)) // a file can have two entries for it
	d.policy = p
	r.decoders = append(r.decoders, d)
	r.byName[foldName(p.Name)] = append(r.byName[foldName(p.Name)], d)
	return d
}

// decodeFile lays one file's entries over the policies: first that for all guards, and then each one's own.
func (w Watcher) decodeFile(r *reading, entries []pair) {
	for _, entry := range entries {
		if r.isForAll(entry) {
			for _, d := range r.decoders {
				d.entry(entry, allKey)
			}
		}
	}
	names := slices.Sorted(maps.Keys(r.byName))
	for _, entry := range entries {
		named := r.byName[foldName(entry.key.Value)]
		for _, d := range named {
			d.entry(entry, d.policy.Name)
		}
		if named == nil && !r.isForAll(entry) && !r.full {
			w.unknownName(&r.report, entry, names)
		}
	}
}

// isForAll leaves a guard that has that very name its entry.
func (r *reading) isForAll(entry pair) bool {
	return foldKey(entry.key.Value) == foldKey(allKey) && r.byName[foldName(entry.key.Value)] == nil
}

// unknownName reports an entry that is for none of the guards.
func (w Watcher) unknownName(r *report, entry pair, names []string) {
	name, line := entry.key.Value, entry.key.Line
	cause := "no guard is named " + quoteKey(name)
	if w.Mux != nil && strings.ContainsAny(name, ".:") {
		cause += `, and as a host it needs a preset, such as "preset: default"`
	}
	if nearest(foldName(name), []string{allKey}) != "" {
		names = []string{allKey}
	}
	switch {
	case !w.Shared:
		r.add(line, "%s%s", cause, hint(foldName(name), names))
	case nearest(foldName(name), names) != "":
		r.note(slog.LevelWarn, "policy file entry skipped", line, cause+hint(foldName(name), names))
	default:
		r.note(slog.LevelInfo, "policy file entry skipped", line, cause)
	}
}

// foldName goes through upper case for the letters that have two lower forms.
func foldName(name string) string { return strings.ToLower(strings.ToUpper(name)) }
