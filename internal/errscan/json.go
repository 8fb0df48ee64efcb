// Package errscan finds an error that a vendor reports inside a successful
// response. It looks at bytes as they pass and keeps none, so a body of any size
// costs the same few bytes of memory.
package errscan

import "bytes"

const errorKey = "error"

// JSON finds a top-level "error" member, other than null or false, in a JSON
// object. It does not check that the text is valid.
type JSON struct {
	depth    int
	matched  int // bytes of errorKey in the current string; -1 after a mismatch
	step     step
	inString bool
	escaped  bool
}

// step is how far the scan is into `"error" : value`.
type step uint8

const (
	searching step = iota
	afterKey
	afterColon
	found
	notAnObject
)

// Failed reports whether the member has been seen.
func (s *JSON) Failed() bool { return s.step == found }

// Write scans p. It never fails.
func (s *JSON) Write(p []byte) (int, error) {
	for i := 0; i < len(p) && s.step < found; i++ {
		if !s.inString {
			s.structure(p[i])
			continue
		}
		if s.matched < 0 && !s.escaped {
			// Most of a body is text, so skip to what could end it.
			rest := p[i:]
			end := bytes.IndexByte(rest, '"')
			if end < 0 {
				end = len(rest)
			}
			backslashes := end - len(bytes.TrimRight(rest[:end], `\`))
			s.escaped = backslashes%2 == 1
			if i += end; i == len(p) {
				break
			}
		}
		s.text(p[i])
	}
	return len(p), nil
}

func (s *JSON) text(c byte) {
	switch {
	case s.escaped:
		s.escaped = false
	case c == '"':
		s.inString = false
		if s.matched == len(errorKey) {
			s.step = afterKey
		}
	case s.matched >= 0 && s.matched < len(errorKey) && c == errorKey[s.matched]:
		s.matched++
	default:
		s.matched, s.escaped = -1, c == '\\'
	}
}

func (s *JSON) structure(c byte) {
	switch {
	case c == ' ' || c == '\t' || c == '\r' || c == '\n':
		return
	case s.step == afterKey && c == ':':
		s.step = afterColon
		return
	case s.step == afterColon && c != 'n' && c != 'f':
		s.step = found
		return
	case s.depth == 0 && c != '{':
		s.step = notAnObject
		return
	}
	s.step = searching
	switch c {
	case '{', '[':
		s.depth++
	case '}', ']':
		s.depth--
	case '"':
		s.inString, s.matched = true, -1
		if s.depth == 1 {
			s.matched = 0
		}
	}
}
