package httpx

import "bytes"

// eventBytes is the most that is kept of one event.
const eventBytes = 1 << 20

// An Event is one message of a stream.
type Event struct {
	Data    []byte // valid until the Splitter is next used
	IsCut   bool   // Data is only its start
	IsError bool   // it is a server-sent event named "error"
	IsPing  bool   // it is one that by its name only keeps the connection alive
}

// A Splitter finds the events in a stream, however its bytes are cut up. Comments and blank
// lines are not events.
type Splitter struct {
	Framing Framing // SSE, Lines or Records

	line    []byte // the start of one that has not ended
	event   Event
	afterCR bool
	begun   bool // past where a byte order mark may be
}

// Split passes each event that p completes to yield, until that returns false.
func (s *Splitter) Split(p []byte, yield func(Event) bool) {
	for len(p) > 0 {
		text, rest, ended := bytes.Cut(p, []byte("\n"))
		// In server-sent events a carriage return ends a line too, with or without a line feed.
		for s.Framing == SSE {
			line, after, found := bytes.Cut(text, []byte("\r"))
			if !found {
				break
			}
			text, s.afterCR = after, true
			more := s.takeLine(line, yield)
			if !more {
				return
			}
		}
		pair := s.afterCR && len(text) == 0
		p, s.afterCR = rest, pair && !ended
		if !ended {
			s.line = appendBounded(s.line, text)
		}
		more := ended && (pair || s.takeLine(text, yield))
		if !more {
			return
		}
	}
}

// takeLine takes the end of a line, and passes on any event that it completes.
func (s *Splitter) takeLine(last []byte, yield func(Event) bool) (more bool) {
	whole := s.endLine(last)
	return !whole || s.emit(yield)
}

// Flush passes on an event that the end of the stream has left unfinished.
func (s *Splitter) Flush(yield func(Event) bool) {
	midLine := s.Framing == SSE && len(s.line) > 0
	s.endLine(nil)
	s.emit(func(e Event) bool {
		e.IsCut = e.IsCut && !midLine // it is the stream that cut it short
		return yield(e)
	})
}

// endLine adds to the event the line that ends with last, and reports whether the event is now whole.
func (s *Splitter) endLine(last []byte) bool {
	line := last[:min(len(last), eventBytes)]
	if len(s.line) > 0 {
		line = appendBounded(s.line, last)
		s.line = line[:0]
	}
	if !s.begun {
		line, s.begun = bytes.TrimPrefix(line, []byte("\ufeff")), true
	}
	switch s.Framing {
	case SSE:
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(name) {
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
	event.IsCut = len(event.Data) >= eventBytes-len("data: ")
	event.Data = bytes.TrimSpace(event.Data)
	return (len(event.Data) == 0 && !event.IsError) || yield(event)
}

func appendBounded(kept, p []byte) []byte {
	return append(kept, p[:min(len(p), eventBytes-len(kept))]...)
}
