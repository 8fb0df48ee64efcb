package errscan

import (
	"bytes"
	"encoding/json"
)

// longestWord has room for the longest key of interest with every letter escaped.
const longestWord = len("finish_reason") * len(`\u0000`)

// A text follows one JSON string to its end, and keeps it if it is short.
type text struct {
	start   [longestWord + 1]byte
	length  int
	escaped bool // the next byte follows a backslash
}

func (t *text) reset() { t.length = 0 }

// consume takes the part of p that is in the string. It returns what follows,
// and whether the string is still open.
func (t *text) consume(p []byte) (rest []byte, open bool) {
	for at := 0; ; {
		// Most of a body is text, so jump to what could end it.
		run, after, quoted := bytes.Cut(p[at:], []byte{'"'})
		backslashes := len(run) - len(bytes.TrimRight(run, `\`))
		t.escaped = (backslashes%2 == 1) != (t.escaped && backslashes == len(run))
		if at += len(run); !quoted || !t.escaped {
			t.length += copy(t.start[t.length:], p[:at])
			return after, !quoted
		}
		at, t.escaped = at+1, false
	}
}

// decoded returns the string that has just ended, or nil if it is long or invalid.
func (t *text) decoded() []byte {
	raw := t.start[:t.length]
	if len(raw) > longestWord {
		return nil
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw
	}
	var word string
	if json.Unmarshal([]byte(`"`+string(raw)+`"`), &word) != nil {
		return nil
	}
	return []byte(word)
}
