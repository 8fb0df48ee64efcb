package reload

import (
	"log/slog"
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

// mistyped matches the keys that are more likely a slip than the name of a circuit.
var mistyped = regexp.MustCompile(`^(true|false)$|[,*]|://.*\{`)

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
		if slices.ContainsFunc(d.force.Keys, wildcard.MatchString) {
			d.fail(at.key.Line, forceKey, "takes no wildcard: list each host or the start of a URL, or write true for all calls")
		} else if slices.ContainsFunc(d.force.Keys, mistyped.MatchString) {
			d.report.note(slog.LevelWarn, "policy file force_open may stop nothing", at.key.Line, "each item is one circuit, host or start of a URL, and is matched as it is written")
		}
	default:
		want := setScalar(reflect.ValueOf(&d.force.All).Elem(), n)
		if want != "" {
			d.wrong(n, forceKey, "true, false, or a list of circuits such as [api.example.com]")
		}
	}
}
