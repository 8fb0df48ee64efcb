package reload

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/policy"
)

// maxValues bounds what aliases can make of one entry. The most periods and routes,
// each setting every key, take under half of it.
const maxValues = 100_000

// A decoder lays a guard's entries, one from each file, over its policy. That policy
// shares slices and pointers with the guard, so the decoder replaces those and never
// writes through them.
type decoder struct {
	policy policy.Policy
	force  circuit.FileForce

	report *report
	name   string           // of the entry, as messages show it
	left   int              // how many more nodes it may visit
	places map[string]place // where each value was set, by its path as in Go
	last   []func()         // what finish decodes
	failed bool
	isHost bool // it is for a host to which the file gives a preset
}

func newDecoder(r *report, name string, nodes int) *decoder {
	return &decoder{report: r, name: name, left: nodes, places: map[string]place{}}
}

// fail notes a mistake in the value at path.
func (d *decoder) fail(line int, path, format string, args ...any) {
	d.failed = true
	cause := strings.TrimSuffix("."+snake(path), ".") + " " + fmt.Sprintf(format, args...)
	d.report.keep(mistake{place{d.report.current, line}, d.name, cause})
}

// entry lays one entry over the policy. Its mistakes are reported under name.
func (d *decoder) entry(entry pair, name string) {
	d.name = name
	d.value(entry, "", reflect.ValueOf(&d.policy).Elem())
}

// applyTo cannot fail for a policy that has been validated.
func (d *decoder) applyTo(g *policy.Guard) error {
	circuit.Of(g).SetFileForce(d.force)
	return g.Update(d.policy)
}

// postpone leaves a list of sections to finish.
func (d *decoder) postpone(at pair, path string, v reflect.Value) {
	file, name := d.report.current, d.name
	d.last = append(d.last, func() {
		if !isNull(at.value) { // this list replaces any from an earlier file
			maps.DeleteFunc(d.places, func(inner string, _ place) bool { return strings.HasPrefix(inner, path+"[") })
		}
		d.report.current, d.name = file, name
		d.value(at, path, v)
	})
}

// finish decodes the lists of sections, such as the schedule. They come last
// because their sections start from the entry's, which any file may change.
func (d *decoder) finish() {
	for _, decode := range d.last {
		decode()
	}
	d.name = cmp.Or(d.policy.Name, d.name)
}

// value sets v from what the file says at path.
func (d *decoder) value(at pair, path string, v reflect.Value) {
	n := d.visit(at.value)
	if n == nil {
		return
	}
	d.places[path] = place{d.report.current, at.key.Line}
	t := v.Type()
	group := t != daysType && (t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice)
	switch {
	case isNull(n) && group && t != periodType && t != routeType:
		// A heading whose lines have all been removed overrides nothing.
	case isNull(n):
		d.fail(at.key.Line, path, "has no value")
	case t.Kind() == reflect.Pointer:
		// The section of a period or a route starts as a copy of the entry's.
		section := reflect.New(t.Elem())
		if own := reflect.ValueOf(&d.policy).Elem().FieldByName(path[strings.LastIndex(path, ".")+1:]); own.IsValid() {
			section.Elem().Set(own)
		}
		v.Set(section)
		d.value(at, path, section.Elem())
	case group && t != policyType && t != periodType && t != routeType && isOff(n):
		v.SetZero()
	case t == daysType:
		d.days(n, path, v)
	case t == reflect.TypeFor[policy.Breaker]():
		d.breaker(n, path, v)
	case t.Kind() == reflect.Struct:
		d.section(n, path, v)
	case t.Kind() == reflect.Slice:
		d.list(n, path, v)
	default:
		want := setScalar(v, n)
		if want != "" {
			delete(d.places, path)
			d.wrong(n, path, want)
		}
	}
}

// breaker decodes a breaker's section. When version 1 of the format came out, the presets also opened
// at 20 failures in a row, so a file that takes away their rate still means that.
func (d *decoder) breaker(n *yaml.Node, path string, v reflect.Value) {
	b, _ := reflect.TypeAssert[*policy.Breaker](v.Addr())
	hadRate, wasOff := b.FailureRate > 0, *b == policy.Breaker{}
	d.section(n, path, v)
	if wasOff && d.name == allKey && b.FailureRate == 0 && b.Consecutive == 0 {
		v.SetZero() // it tunes the guards that have a breaker
	}
	if _, written := d.places[path+".Consecutive"]; hadRate && b.FailureRate == 0 && b.Consecutive == 0 && !written {
		b.Consecutive = 20
		d.report.note(slog.LevelWarn, "policy file breaker opens at 20 failures in a row", n.Line, "it sets failure_rate to 0, and gives no consecutive")
	}
}

func (d *decoder) wrong(n *yaml.Node, path, want string) {
	var got string
	switch {
	case n.Kind == yaml.MappingNode:
		got = "keys"
	case n.Kind == yaml.SequenceNode:
		got = "a list"
	case path == "":
		// Outside a known key the value may be a secret, as in "stripe: sk_live_…".
		got = "this value" + spaceHint(n.Value)
	default:
		got = quote(n.Value)
	}
	d.fail(n.Line, path, "must be %s, not %s", want, got)
}

func (d *decoder) section(n *yaml.Node, path string, v reflect.Value) {
	t := v.Type()
	if n.Kind != yaml.MappingNode {
		want := fmt.Sprintf(`keys with values, such as "%s: …"`, keysOf(t)[0])
		if t != policyType && t != periodType && t != routeType {
			want = "off, or " + want
		}
		d.wrong(n, path, want)
		return
	}
	for _, p := range d.pairs(n, foldKey) {
		field, known := fieldFor(t, p.key.Value)
		switch key := foldKey(p.key.Value); {
		case d.stopped():
			return
		case t == policyType && key == foldKey(forceKey):
			d.forceOpen(p)
		case t == policyType && key == presetKey:
			if !d.isHost || d.name == allKey {
				d.fail(p.key.Line, presetKey, "is only for an entry that names a host of Watcher.Mux, and no guard of the program's")
			}
		case !known:
			d.fail(p.key.Line, path, "has no key %s%s", quoteKey(p.key.Value), keyHint(t, p.key.Value))
		case t == policyType && field.Type.Kind() == reflect.Slice:
			d.postpone(p, field.Name, v.FieldByIndex(field.Index))
		default:
			d.value(p, strings.TrimPrefix(path+"."+field.Name, "."), v.FieldByIndex(field.Index))
		}
	}
	if t == periodType && !hasSection(v) {
		d.report.note(slog.LevelWarn, "policy file period changes nothing", n.Line,
			d.name+"."+snake(path)+" has no section of its own; one that is not indented under it applies all day")
	}
}

func hasSection(period reflect.Value) bool {
	for _, v := range period.Fields() {
		if v.Kind() == reflect.Pointer && !v.IsNil() {
			return true
		}
	}
	return false
}

func (d *decoder) list(n *yaml.Node, path string, v reflect.Value) {
	if n.Kind != yaml.SequenceNode {
		d.wrong(n, path, "off, or a list")
		return
	}
	v.SetZero()
	for i, item := range n.Content {
		if d.stopped() {
			return
		}
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		d.value(pair{item, item}, fmt.Sprintf("%s[%d]", path, i), v.Index(i))
	}
}

func (d *decoder) days(n *yaml.Node, path string, v reflect.Value) {
	const want = "days by name, such as mon-fri or [sat, sun]"
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode && len(n.Content) > 0 {
		items = n.Content
	}
	var all week
	for _, item := range items {
		item = d.visit(item)
		if item == nil {
			return
		}
		wrong := item.Kind != yaml.ScalarNode || !all.add(item.Value)
		if wrong {
			d.wrong(item, path, want)
		}
	}
	v.Set(reflect.ValueOf(all).Convert(daysType))
}
