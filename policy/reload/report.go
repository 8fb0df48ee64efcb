package reload

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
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

// A report collects what there is to say about the files of one reading.
type report struct {
	files    []file
	current  int // the index of the file that new mistakes and notes are in
	mistakes []mistake
	full     bool // there are more mistakes than it holds, so the search can stop
	notes    []note
}

type place struct {
	file int
	line int // zero for the file as a whole
}

type mistake struct {
	place
	entry, cause string // together they make a sentence; entry may be empty
}

// A note is logged, and does not keep the files from being applied.
type note struct {
	place
	level          slog.Level
	message, cause string
}

// note keeps up to maxMistakes of each level, so that no warning is crowded out.
func (r *report) note(level slog.Level, message string, line int, cause string) {
	n, alike := note{place{r.current, line}, level, message, cause}, 0
	for _, earlier := range r.notes {
		if earlier.level == level {
			alike++
		}
	}
	if alike < maxMistakes && !slices.Contains(r.notes, n) {
		r.notes = append(r.notes, n)
	}
}

func (r *report) add(line int, format string, args ...any) {
	r.keep(mistake{place: place{r.current, line}, cause: fmt.Sprintf(format, args...)})
}

// keep takes a mistake once, however many guards its line is for.
func (r *report) keep(m mistake) {
	switch {
	case slices.ContainsFunc(r.mistakes, func(kept mistake) bool { return kept.place == m.place && kept.cause == m.cause }):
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
	slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return cmp.Or(a.file-b.file, a.line-b.line) })
	var lines []string
	for _, m := range r.mistakes {
		where := r.files[m.file].path
		if m.line > 0 {
			where += ": line " + strconv.Itoa(m.line)
		}
		lines = append(lines, "holdfast: "+where+": "+m.entry+m.cause)
	}
	if r.full {
		lines = append(lines, "holdfast: "+r.files[r.mistakes[maxMistakes-1].file].path+": and more mistakes")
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

// plainKey matches words with at most two digits, which tokens and hashes rarely are.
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
	if choice := nearest(word, choices); choice != "" {
		return fmt.Sprintf("; did you mean %q?", choice)
	}
	if len(choices) > maxListed {
		choices = append(choices[:maxListed:maxListed], "…")
	}
	return "; the choices are " + strings.Join(choices, ", ")
}

// nearest returns the choice of which word looks like a mistyping, or "".
func nearest(word string, choices []string) (best string) {
	letters := []rune(fmt.Sprintf("%.*s", maxQuoted, word))
	least := 1 + max(2, len(letters)/3)
	for _, choice := range choices {
		if d := distance(letters, []rune(choice)); d < least {
			best, least = choice, d
		}
	}
	return best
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
