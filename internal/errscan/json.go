// Package errscan finds an error that a vendor reports inside a successful
// response. It looks at bytes as they pass, so a body of any size costs the same
// small amount of memory.
package errscan

// JSON finds the ways in which an object from a completions API reports an error:
//
//	{"error": x}
//	{"type": "error"}
//	{"response": {"error": x}}
//	{"choices": [{"error": x}]}
//	{"choices": [{"finish_reason": "error"}]}
//
// where x is anything but null or false. It does not check that the text is valid.
type JSON struct {
	text     text
	place    place
	member   member // whose value comes next
	inValue  bool   // past the member's colon
	inString bool
	skipping int // depth within a value of no interest
}

// A place is the innermost value of interest that the scan is in.
type place uint8

const (
	outside place = iota
	inRoot
	inResponse
	inChoices
	inChoice
	finished // this and failed end the scan
	failed
)

// A member is what a key means in its place.
type member uint8

const (
	otherMember  member = iota
	errorMember         // any value is an error
	statusMember        // the value "error" is one
	responseMember
	choicesMember
)

// Failed reports whether an error has been seen.
func (s *JSON) Failed() bool { return s.place == failed }

// Write scans p. It never fails.
func (s *JSON) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && s.place < finished; {
		if !s.inString {
			s.structure(rest[0])
			rest = rest[1:]
			continue
		}
		if rest, s.inString = s.text.consume(rest); !s.inString && s.skipping == 0 {
			s.endString()
		}
	}
	return len(p), nil
}

// structure takes one byte that is outside any string.
func (s *JSON) structure(c byte) {
	switch {
	case c == ' ' || c == '\t' || c == '\r' || c == '\n':
	case s.place == outside && c != '{':
		s.place = finished
	case s.inValue && s.member == errorMember && c != 'n' && c != 'f':
		s.place = failed
	case c == '"':
		s.inString = true
		s.text.reset()
	case c == ':':
		s.inValue = true
	default:
		s.nest(c)
		s.member, s.inValue = otherMember, false
	}
}

// nest follows the brackets.
func (s *JSON) nest(c byte) {
	opens, closes := c == '{' || c == '[', c == '}' || c == ']'
	switch {
	case closes && s.skipping > 0:
		s.skipping--
	case closes:
		s.place = [...]place{inRoot: finished, inResponse: inRoot, inChoices: inRoot, inChoice: inChoices}[s.place]
	case !opens:
	case s.place == outside:
		s.place = inRoot
	case c == '{' && s.member == responseMember:
		s.place = inResponse
	case c == '[' && s.member == choicesMember:
		s.place = inChoices
	case c == '{' && s.place == inChoices && s.skipping == 0:
		s.place = inChoice
	default:
		s.skipping++
	}
}

func (s *JSON) endString() {
	switch {
	case !s.inValue && s.place != inChoices:
		s.member = s.place.meaning(s.text.decoded())
	case s.member == statusMember && string(s.text.decoded()) == "error":
		s.place = failed
	}
}

func (p place) meaning(key []byte) member {
	switch {
	case string(key) == "error":
		return errorMember
	case p == inRoot && string(key) == "type", p == inChoice && string(key) == "finish_reason":
		return statusMember
	case p == inRoot && string(key) == "response":
		return responseMember
	case p == inRoot && string(key) == "choices":
		return choicesMember
	default:
		return otherMember
	}
}
