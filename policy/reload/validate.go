package reload

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/invalid"
)

// goName finds the names of fields in a problem, and the quoted text to leave alone.
var goName = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b[A-Z][a-z]+(?:[A-Z][a-z]+)*\b`)

// validate reports what is wrong with the policy, at the lines that made it so.
func (d *decoder) validate() {
	problems, ok := errors.AsType[*invalid.Error](d.policy.Validate())
	if !ok {
		return
	}
	incomplete := d.failed
	for _, f := range problems.Fields {
		if d.stopped() {
			return
		}
		at, written := d.placeOf(f.Path)
		_, section, _ := strings.Cut(f.Path, "].")
		inherited := section != "" && slices.Contains(problems.Fields, invalid.Field{Path: section, Problem: f.Problem})
		// What the file did not write may be wrong only because of another mistake.
		if written || (!incomplete && !inherited) {
			d.report.current = at.file
			d.fail(at.line, f.Path, "%s", goName.ReplaceAllStringFunc(f.Problem, func(word string) string {
				if word[0] == '"' {
					return word
				}
				return snake(word)
			}))
		}
	}
}

// placeOf returns the line that sets path, or else that of its nearest heading.
func (d *decoder) placeOf(path string) (at place, written bool) {
	at, written = d.places[path]
	for at.line == 0 && path != "" {
		path = path[:max(strings.LastIndexAny(path, ".["), 0)]
		at = d.places[path]
	}
	return at, written
}
