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
	"github.com/holdfast/holdfast/policy"
)

// Apply is [Watcher.Apply] with the default settings.
func Apply(path string, guards ...*policy.Guard) error { return Watcher{}.Apply(path, guards...) }

// Apply reads the file at path once and updates every guard: one with no entry
// returns to the policy that it was built with. If the file has a mistake, Apply
// changes nothing, and its error gives the line and cause of each.
//
// Unless w.Shared is set, an entry that names none of the guards is a mistake.
func (w Watcher) Apply(path string, guards ...*policy.Guard) error {
	if err := checkGuards(guards); err != nil {
		return err
	}
	return w.apply(context.Background(), readSettled(w.paths(path)), guards)
}

func checkGuards(guards []*policy.Guard) error {
	if len(guards) == 0 {
		return errors.New("holdfast: reload needs at least one guard")
	}
	for i, g := range guards {
		if circuit.Of(g) == nil {
			return fmt.Errorf("%w (guard %d of %d)", call.ErrNoGuard, i+1, len(guards))
		}
	}
	return nil
}

func (w Watcher) apply(ctx context.Context, files []file, guards []*policy.Guard) error {
	for _, f := range files {
		if f.err != nil {
			return f.err
		}
	}
	r := &report{files: files}
	decoders := w.decode(r, guards)
	if err := r.err(); err != nil {
		return err
	}
	var err error
	for i, g := range guards {
		circuit.Of(g).SetFileForce(decoders[i].force)
		// Update cannot fail: decode has made the same checks.
		err = errors.Join(err, g.Update(decoders[i].policy))
	}
	for _, n := range r.notes {
		w.log(ctx, n.level, n.message, "path", files[n.file].path, "line", n.line, "cause", n.cause)
	}
	return err
}

func (w Watcher) valid(files []file, guards []*policy.Guard) bool {
	r := &report{files: files}
	w.decode(r, guards)
	return r.err() == nil
}

// decode returns a decoder for each guard, which holds what r's files give it.
func (w Watcher) decode(r *report, guards []*policy.Guard) []*decoder {
	decoders := make([]*decoder, len(guards))
	byName := map[string][]*decoder{}
	for i, g := range guards {
		built, _ := circuit.Of(g).FirstPlan().Source.(policy.Policy)
		decoders[i] = newDecoder(r, built.Name, maxValues*len(r.files))
		decoders[i].policy = built
		byName[foldName(built.Name)] = append(byName[foldName(built.Name)], decoders[i])
	}
	names := slices.Sorted(maps.Keys(byName))
	parsed := true
	for i, f := range r.files {
		r.current = i
		root := parse(r, f.text)
		if root == nil {
			parsed = false
			continue
		}
		for _, entry := range newDecoder(r, "the file", maxValues+len(guards)).pairs(root, foldName) {
			if r.full {
				break
			}
			named := byName[foldName(entry.key.Value)]
			for _, d := range named {
				d.entry(entry)
			}
			if named == nil {
				w.unknownName(r, entry, names)
			}
		}
	}
	for _, d := range decoders {
		d.failed = d.failed || !parsed
		d.finish()
		d.validate()
	}
	return decoders
}

// unknownName reports an entry that is for none of the guards.
func (w Watcher) unknownName(r *report, entry pair, names []string) {
	name, line := entry.key.Value, entry.key.Line
	cause := "no guard is named " + quoteKey(name)
	switch {
	case !w.Shared:
		r.add(line, "%s%s", cause, hint(foldName(name), names))
		d := newDecoder(r, quoteKey(name), maxValues)
		d.foreign = true
		d.entry(entry) // for its other mistakes
		d.finish()
	case nearest(foldName(name), names) != "":
		r.note(slog.LevelWarn, "policy file entry skipped", line, cause+hint(foldName(name), names))
	default:
		r.note(slog.LevelInfo, "policy file entry skipped", line, cause)
	}
}

// foldName goes through upper case for the letters that have two lower forms.
func foldName(name string) string { return strings.ToLower(strings.ToUpper(name)) }
