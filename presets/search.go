package presets

import "bytes"

// Nearly every answer is free of errors, and to parse one takes about ten times as long as to
// search it. So a judge parses only a body in which a search has found something.

// mentions reports whether body, which is JSON, has word as a name or a string, at any depth.
// A name whose value is null does not count.
func mentions(body []byte, word string) bool {
	const space = " \t\r\n"
	for at := 0; ; {
		// Quotes are far too common in JSON to start a search with.
		found := bytes.Index(body[at:], []byte(word))
		if found < 0 {
			return false
		}
		start := at + found
		if at = start + len(word); start == 0 || at == len(body) || body[start-1] != '"' || body[at] != '"' {
			continue
		}
		value, isName := bytes.CutPrefix(bytes.TrimLeft(body[at+1:], space), []byte(":"))
		if !isName || !bytes.HasPrefix(bytes.TrimLeft(value, space), []byte("null")) {
			return true
		}
	}
}
