package dashboard

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// visible returns s for display: quoted if it holds bytes that a browser would
// hide, replace or obey, and cut if it is longer than any circuit's key.
func visible(s string) string {
	const most = 300
	if !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsGraphic(r) && !shapes(r) }) {
		return strconv.QuoteToGraphic(fmt.Sprintf("%.*s", most, s))
	}
	if utf8.RuneCountInString(s) > most {
		return fmt.Sprintf("%.*s…", most, s)
	}
	return s
}

// shapes reports whether r is an unseen part of ordinary writing, such as a joiner in
// Persian or in an emoji. The characters that reorder a whole run of text are not.
func shapes(r rune) bool {
	reorders := (r >= '\u202a' && r <= '\u202e') || (r >= '\u2066' && r <= '\u2069')
	return r >= utf8.RuneSelf && unicode.Is(unicode.Cf, r) && !reorders
}

// unshaped returns s without such characters, which a reader cannot know to type.
func unshaped(s string) string {
	return strings.Map(func(r rune) rune {
		if shapes(r) {
			return -1
		}
		return r
	}, s)
}

// look returns the same for texts that a page shows alike.
func look(s string) string { return strings.Join(strings.Fields(unshaped(s)), " ") }
