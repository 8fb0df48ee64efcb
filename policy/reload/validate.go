package reload

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/invalid"
	"github.com/holdfast/holdfast/policy"
)

// goName finds the names of fields in a problem, and the quoted text to leave alone.
var goName = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b[A-Z][a-z]+(?:[A-Z][a-z]+)*\b`)

// validate reports what is wrong with p at the lines of the entry that made it.
func (d *decoder) validate(p policy.Policy) {
	problems, ok := errors.AsType[*invalid.Error](p.Validate())
	if !ok {
		return
	}
	incomplete := d.failed
	for _, f := range problems.Fields {
		if d.stopped() {
			return
		}
		line, written := d.lineOf(f.Path)
		_, section, _ := strings.Cut(f.Path, "].")
		inherited := section != "" && slices.Contains(problems.Fields, invalid.Field{Path: section, Problem: f.Problem})
		// What the file did not write may be wrong only because of another mistake.
		if written || (!incomplete && !inherited) {
			d.fail(line, f.Path, "%s", goName.ReplaceAllStringFunc(f.Problem, func(word string) string {
				if word[0] == '"' {
					return word
				}
				return snake(word)
			}))
		}
	}
}

// lineOf returns the line that sets path, or else that of its nearest heading.
func (d *decoder) lineOf(path string) (line int, written bool) {
	line, written = d.lines[path]
	for line == 0 && path != "" {
		path = path[:max(strings.LastIndexAny(path, ".["), 0)]
		line = d.lines[path]
	}
	return line, written
}
