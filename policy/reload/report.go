package reload

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/holdfast/holdfast/internal/redact"
)

const (
	maxMistakes = 20
	maxQuoted   = 40
)

// A report collects the mistakes in one file.
type report struct {
	path     string
	mistakes []mistake
	full     bool // there are more than it holds, so the search can stop
}

type mistake struct {
	line  int // zero for the file as a whole
	cause string
}

func (r *report) add(line int, format string, args ...any) {
	m := mistake{line, fmt.Sprintf(format, args...)}
	switch {
	case slices.Contains(r.mistakes, m): // guards that share a name share its mistakes
	case len(r.mistakes) == maxMistakes:
		r.full = true
	default:
		r.mistakes = append(r.mistakes, m)
	}
}

func (r *report) err() error {
	if len(r.mistakes) == 0 {
		return nil
	}
	slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var lines []string
	for _, m := range r.mistakes {
		place := r.path
		if m.line > 0 {
			place += ": line " + strconv.Itoa(m.line)
		}
		lines = append(lines, "holdfast: "+place+": "+m.cause)
	}
	if r.full {
		lines = append(lines, "holdfast: "+r.path+": and more mistakes")
	}
	return errors.New(strings.Join(lines, "\n"))
}

// quote shows the start of a token. The rest may be other lines that a wrong
// indent has joined to it.
func quote(token string) string {
	start := fmt.Sprintf("%.*s", maxQuoted, token)
	if start != token {
		start += "…"
	}
	return strconv.Quote(start) + spaceHint(start)
}

// plainKey is short, with two digits at most. Tokens and hashes are not.
var plainKey = regexp.MustCompile(`^(?:[\pL\pZ_.<-]*\d){0,2}[\pL\pZ_.<-]*$`)

// quoteKey is quote for a name or a key, which in the wrong file could be a secret.
func quoteKey(key string) string {
	const maxLetters = 24
	if utf8.RuneCountInString(key) > maxLetters || !plainKey.MatchString(key) {
		return strconv.Quote(redact.Mask) + spaceHint(key)
	}
	return quote(key)
}

func spaceHint(token string) string {
	if strings.ContainsRune(token, '\u00a0') { // pasted from a web page, and invisible in an editor
		return " (retype its no-break space as a plain one)"
	}
	return ""
}

// hint names the choice that is nearest to a wrong word, or else lists some.
func hint(word string, choices []string) string {
	const maxListed = 12
	letters := []rune(fmt.Sprintf("%.*s", maxQuoted, word))
	nearest, least := "", 1+max(2, len(letters)/3)
	for _, choice := range choices {
		if d := distance(letters, []rune(choice)); d < least {
			nearest, least = choice, d
		}
	}
	switch {
	case nearest != "":
		return fmt.Sprintf("; did you mean %q?", nearest)
	case len(choices) > maxListed:
		choices = append(choices[:maxListed:maxListed], "…")
	}
	return "; the choices are " + strings.Join(choices, ", ")
}

// distance is the Levenshtein distance.
func distance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
