package presets

import (
	"bytes"
	"net/http"
	"net/url"
	"strings"
)

// Bodies can be large, and to parse one takes about ten times as long as to search it. So a judge
// parses only a body in which a search has found something, and a subject is found by searching.

// mentions reports whether body, which is JSON, has word as a name or a string, at any depth.
// A name whose value is null does not count.
func mentions(body []byte, word string) bool {
	for at := 0; ; {
		// Quotes are far too common in JSON to start a search with.
		found := bytes.Index(body[at:], []byte(word))
		if found < 0 {
			return false
		}
		start := at + found
		at = start + len(word)
		if start == 0 || at == len(body) || body[start-1] != '"' || body[at] != '"' {
			continue
		}
		if !bytes.HasPrefix(valueAfter(body[at+1:]), []byte("null")) {
			return true
		}
	}
}

// member returns the string that a JSON object has under name, with its escapes as they are, or nil.
func member(object []byte, name string) []byte {
	for depth := 0; len(object) > 0; {
		first := object[0]
		object = object[1:]
		switch first {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			var text []byte
			text, object = cutString(object)
			if depth != 1 || string(text) != name {
				continue
			}
			if value, isString := bytes.CutPrefix(valueAfter(object), []byte(`"`)); isString {
				text, _ = cutString(value)
				return text
			}
		}
	}
	return nil
}

// valueAfter takes what follows a string. It returns the start of the value if that was a name, or else nil.
func valueAfter(rest []byte) []byte {
	value, isName := bytes.CutPrefix(bytes.TrimSpace(rest), []byte(":"))
	if !isName {
		return nil
	}
	return bytes.TrimSpace(value)
}

// cutString takes what follows an opening quote, and splits it at the closing one.
func cutString(data []byte) (text, rest []byte) {
	for end := 0; ; end++ {
		found := bytes.IndexByte(data[end:], '"')
		if found < 0 {
			return data, nil
		}
		end += found
		backslashes := end - len(bytes.TrimRight(data[:end], `\`))
		if backslashes%2 == 0 {
			return data[:end], data[end+1:]
		}
	}
}

// parameter returns a Rules.Subject that goes by one parameter of a request's JSON, form or query.
func parameter(name string) func(*http.Request, []byte) string {
	return func(req *http.Request, body []byte) string {
		switch kind := req.Header.Get("Content-Type"); {
		case len(body) == 0:
			return req.URL.Query().Get(name)
		case strings.HasPrefix(kind, "application/x-www-form-urlencoded"):
			form, _ := url.ParseQuery(string(body)) // it leaves out only the malformed pairs
			return form.Get(name)
		case strings.HasPrefix(kind, "multipart/"):
			return ""
		default:
			return string(member(body, name))
		}
	}
}
