package reload

import (
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/holdfast/holdfast/policy"
)

// maxValues bounds what aliases can make of one entry. A hundred periods that
// set every key take about a third of it.
const maxValues = 20_000

// A decoder lays one entry over one policy. That policy shares its slices and
// pointers with the guard, so the decoder replaces those and never writes through them.
type decoder struct {
	report *report
	name   string         // of the entry, as messages show it
	left   int            // how many more nodes it may visit
	lines  map[string]int // of what the entry sets, by path as in Go
	failed bool
	// foreign says that the entry names no guard, so the file may be another program's.
	foreign bool
	policy  reflect.Value
}

func newDecoder(r *report, name string, nodes int) *decoder {
	return &decoder{report: r, name: name, left: nodes, lines: map[string]int{}}
}

// fail notes a mistake in the value at path.
func (d *decoder) fail(line int, path, format string, args ...any) {
	d.failed = true
	d.report.add(line, "%s %s", strings.TrimSuffix(d.name+"."+snake(path), "."), fmt.Sprintf(format, args...))
}

func (d *decoder) entry(entry pair, p *policy.Policy) {
	d.policy = reflect.ValueOf(p).Elem()
	d.value(entry, "", d.policy)
}

// value sets v from what the file says at path.
func (d *decoder) value(at pair, path string, v reflect.Value) {
	n := d.visit(at.value)
	if n == nil {
		return
	}
	d.lines[path] = at.key.Line
	t := v.Type()
	group := t != daysType && (t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice)
	switch {
	case isNull(n) && group && t != periodType:
		// A heading whose lines have all been removed overrides nothing.
	case isNull(n):
		d.fail(at.key.Line, path, "has no value")
	case t.Kind() == reflect.Pointer:
		// A period's section starts as a copy of the entry's.
		section := reflect.New(t.Elem())
		if own := d.policy.FieldByName(path[strings.LastIndex(path, ".")+1:]); own.IsValid() {
			section.Elem().Set(own)
		}
		v.Set(section)
		d.value(at, path, section.Elem())
	case group && t != policyType && t != periodType && isOff(n):
		v.SetZero()
	case t == daysType:
		d.days(n, path, v)
	case t.Kind() == reflect.Struct:
		d.section(n, path, v)
	case t.Kind() == reflect.Slice:
		d.list(n, path, v)
	default:
		if want := setScalar(v, n); want != "" {
			delete(d.lines, path)
			d.wrong(n, path, want)
		}
	}
}

func (d *decoder) wrong(n *yaml.Node, path, want string) {
	var got string
	switch {
	case n.Kind == yaml.MappingNode:
		got = "keys"
	case n.Kind == yaml.SequenceNode:
		got = "a list"
	case d.foreign || path == "":
		// Only one of our own keys shows that a value is no secret: "stripe: sk_live_…".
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
		if t != policyType && t != periodType {
			want = "off, or " + want
		}
		d.wrong(n, path, want)
		return
	}
	for _, p := range d.pairs(n, foldKey) {
		if d.stopped() {
			return
		}
		field, ok := fieldFor(t, p.key.Value)
		if !ok {
			d.fail(p.key.Line, path, "has no key %s%s", quoteKey(p.key.Value), keyHint(t, p.key.Value))
			continue
		}
		set := func() { d.value(p, strings.TrimPrefix(path+"."+field.Name, "."), v.FieldByIndex(field.Index)) }
		if field.Type == reflect.SliceOf(periodType) {
			defer set() // after the sections that its periods overlay
		} else {
			set()
		}
	}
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
		if item = d.visit(item); item == nil {
			return
		}
		if item.Kind != yaml.ScalarNode || !all.add(item.Value) {
			d.wrong(item, path, want)
		}
	}
	v.Set(reflect.ValueOf(all).Convert(daysType))
}
