package presets

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// A credential is an environment variable and the shape of its value.
type credential struct {
	name     string
	prefixes []string // a right value begins with one of these; nil is any
	marks    []string // or else holds one of these
	mistakes []mistake
}

// A mistake is another kind of value that gets pasted in a credential's place.
type mistake struct {
	prefix string
	length int // zero is any
	kind   string
}

// CheckEnv checks a credential at start-up, for a preset of your own. Its error says if the
// variable is missing, blank, padded or quoted, or begins with none of the prefixes given.
// It never shows the value.
func CheckEnv(name string, prefixes ...string) error {
	return checkEnv(credential{name: name, prefixes: prefixes})
}

func checkEnv(credentials ...credential) error {
	var errs []error
	for _, c := range credentials {
		if problem := c.problem(); problem != "" {
			errs = append(errs, fmt.Errorf("holdfast: %s %s", c.name, problem))
		}
	}
	return errors.Join(errs...)
}

// problem describes what is wrong with the value, without quoting any of it.
func (c credential) problem() string {
	value, set := os.LookupEnv(c.name)
	begins := func(prefix string) bool { return strings.HasPrefix(value, prefix) }
	switch trimmed := strings.TrimSpace(value); {
	case !set:
		return "is not set"
	case trimmed == "":
		return "is blank"
	case trimmed != value:
		return "has whitespace at its start or end"
	case begins(`"`) || begins("'"):
		return "is wrapped in quotation marks"
	case strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "holds a space, or a character that is invisible or not ASCII"
	}
	for _, m := range c.mistakes {
		if begins(m.prefix) && (m.length == 0 || m.length == len(value)) {
			return "is of the wrong kind: it looks like " + m.kind
		}
	}
	holds := func(mark string) bool { return strings.Contains(value, mark) }
	if len(c.prefixes) > 0 && !slices.ContainsFunc(c.prefixes, begins) && !slices.ContainsFunc(c.marks, holds) {
		return "is of the wrong kind: it should begin with " + strings.Join(c.prefixes, " or ")
	}
	return ""
}
