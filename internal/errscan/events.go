package errscan

import "bytes"

const (
	dataField     = "data:"
	errorType     = "event:error"
	byteOrderMark = "\ufeff"
)

// Events finds, in a stream of server-sent events, an event that is named
// "error" or whose data JSON would report.
type Events struct {
	data    JSON                     // of the current event
	start   [len(errorType) + 2]byte // the line so far, if it is not data
	length  int
	inData  bool
	afterCR bool
	begun   bool // past where a byte order mark may be
	failed  bool
}

// Failed reports whether such an event has been seen.
func (s *Events) Failed() bool { return s.failed || s.data.Failed() }

// Write scans p. It never fails.
func (s *Events) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && !s.Failed(); {
		// Lines end in LF, CR or both.
		end := bytes.IndexByte(rest, '\n')
		if end < 0 {
			end = len(rest)
		}
		line := rest[:end]
		for {
			before, after, cut := bytes.Cut(line, []byte{'\r'})
			s.extendLine(before)
			if !cut {
				break
			}
			s.endLine()
			line, s.afterCR = after, true
		}
		if end == len(rest) {
			break
		}
		if !s.afterCR {
			s.endLine()
		}
		rest, s.afterCR = rest[end+1:], false
	}
	return len(p), nil
}

func (s *Events) extendLine(part []byte) {
	for len(part) > 0 && !s.inData && s.length < len(s.start) {
		s.start[s.length], part = part[0], part[1:]
		s.length++
		s.inData, s.afterCR = string(s.start[:s.length]) == dataField, false
		if !s.begun && string(s.start[:s.length]) == byteOrderMark {
			s.length, s.begun = 0, true
		}
	}
	if s.inData {
		_, _ = s.data.Write(part) // it never fails
	}
}

func (s *Events) endLine() {
	switch string(s.start[:s.length]) {
	case "":
		s.failed, s.data = s.Failed(), JSON{}
	case dataField, "data":
		_, _ = s.data.Write([]byte{'\n'}) // it joins an event's lines, and never fails
	case errorType, "event: error":
		s.failed = true
	}
	s.length, s.inData, s.begun = 0, false, true
}
