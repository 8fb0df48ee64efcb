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
	prefixes []string          // a right value begins with one of these; nil is any
	mistakes map[string]string // what a value with this prefix is instead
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
	for prefix, kind := range c.mistakes {
		if begins(prefix) {
			return "is of the wrong kind: it looks like " + kind
		}
	}
	if c.prefixes != nil && !slices.ContainsFunc(c.prefixes, begins) {
		return "is of the wrong kind: it should begin with " + strings.Join(c.prefixes, " or ")
	}
	return ""
}
