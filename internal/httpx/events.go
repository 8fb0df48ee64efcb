package httpx

import "bytes"

// eventBytes is the most that is kept of one event.
const eventBytes = 1 << 20

// An Event is one message of a stream.
type Event struct {
	Data    []byte // valid until the Splitter is next used
	IsError bool   // it is a server-sent event named "error"
	IsPing  bool   // it is one that by its name only keeps the connection alive
}

// A Splitter finds the events in a stream, however its bytes are cut up. Comments and blank
// lines are not events.
type Splitter struct {
	Framing Framing // SSE, Lines or Records

	line    []byte
	event   Event
	afterCR bool
	begun   bool // past where a byte order mark may be
}

// Split passes each event that p completes to yield, until that returns false.
func (s *Splitter) Split(p []byte, yield func(Event) bool) {
	for len(p) > 0 {
		if s.afterCR && p[0] == '\n' {
			p = p[1:]
		}
		end := s.lineEnd(p)
		if s.afterCR = false; end < 0 {
			s.line = appendBounded(s.line, p)
			return
		}
		s.line, s.afterCR = appendBounded(s.line, p[:end]), p[end] == '\r'
		if p = p[end+1:]; s.endLine() && !s.emit(yield) {
			return
		}
	}
}

// Flush passes on an event that the end of the stream has left unfinished.
func (s *Splitter) Flush(yield func(Event) bool) {
	s.endLine()
	s.emit(yield)
}

func (s *Splitter) lineEnd(p []byte) int {
	if s.Framing == SSE {
		return bytes.IndexAny(p, "\r\n")
	}
	return bytes.IndexByte(p, '\n')
}

// endLine adds the line to the event, and reports whether that is now whole.
func (s *Splitter) endLine() bool {
	line := s.line
	if s.line = s.line[:0]; !s.begun {
		line, s.begun = bytes.TrimPrefix(line, []byte("\ufeff")), true
	}
	switch s.Framing {
	case SSE:
		name, value, _ := bytes.Cut(line, []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); string(name) {
		case "data":
			s.addData(value)
		case "event":
			s.event.IsError = string(value) == "error"
			s.event.IsPing = string(value) == "ping" || string(value) == "keepalive" || string(value) == "heartbeat"
		}
		return len(line) == 0
	case Records:
		// A value may be spread over lines, and is then indented up to its last.
		text, first := bytes.CutPrefix(line, []byte{0x1e})
		s.addData(text)
		text = bytes.TrimRight(text, " \t\r")
		return len(text) > 0 && ((first && !bytes.ContainsAny(text[len(text)-1:], "{[,")) || text[0] == '}' || text[0] == ']')
	default:
		s.addData(line)
		return true
	}
}

func (s *Splitter) addData(text []byte) {
	s.event.Data = appendBounded(appendBounded(s.event.Data, text), []byte("\n"))
}

func (s *Splitter) emit(yield func(Event) bool) bool {
	event := s.event
	s.event = Event{Data: event.Data[:0]}
	event.Data = bytes.TrimSpace(event.Data)
	return (len(event.Data) == 0 && !event.IsError) || yield(event)
}

func appendBounded(kept, p []byte) []byte {
	return append(kept, p[:min(len(p), eventBytes-len(kept))]...)
}
