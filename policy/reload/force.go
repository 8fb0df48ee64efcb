package reload

import (
	"reflect"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/holdfast/holdfast/internal/circuit"
)

// forceKey is a key of an entry, though not a field of the policy.
const forceKey = "force_open"

// wildcard matches a star that stands for a label of a host, or a segment of a path.
var wildcard = regexp.MustCompile(`(^|[./])\*($|[./])`)

// forceOpen reads true, false, or a list of circuit keys, hosts and URLs.
func (d *decoder) forceOpen(at pair) {
	n := d.visit(at.value)
	if n == nil {
		return
	}
	d.force = circuit.FileForce{}
	switch {
	case isNull(n):
		d.fail(at.key.Line, forceKey, "has no value")
	case n.Kind == yaml.SequenceNode:
		d.list(n, forceKey, reflect.ValueOf(&d.force.Keys).Elem())
		if slices.ContainsFunc(d.force.Keys, func(key string) bool { return wildcard.MatchString(key) }) {
			d.fail(at.key.Line, forceKey, "takes no wildcard: list each host or the start of a URL, or write true for all calls")
		}
	default:
		want := setScalar(reflect.ValueOf(&d.force.All).Elem(), n)
		if want != "" {
			d.wrong(n, forceKey, "true, false, or a list of circuits such as [api.example.com]")
		}
	}
}
