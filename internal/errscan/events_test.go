package errscan_test

import (
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/errscan"
)

func newEvents() scanner { return new(errscan.Events) }

var eventCases = map[string]bool{
	"data: {\"id\":1}\n\ndata: {\"error\":{\"code\":502}}\n\n":   true,
	"data:[DONE]\n\n: PROCESSING\n\ndata:{\"error\":1}":          true,
	"data: {\"error\"\n: comment\nid: 7\ndata: :1}\n\n":          true,
	"\ufeffdata: {\"error\":1}\n\n":                              true,
	"\ufeffevent: error\n\n":                                     true,
	"event:error\ndata: overloaded\n\n":                          true,
	"data: {\"choices\":[{\"finish_reason\":\"error\"}]}\n\n":    true,
	"data: {\"a\":\"cut off\n\ndata: {\"error\":1}\n\n":          true,
	"data: {\"error\":null}\n\ndata: [DONE]\n\n":                 false,
	"data: {\"err\ndata:or\":1}\n\n":                             false,
	"data: {\"a\":\ndata\ndata: {\"error\":1}}\n\n":              false,
	": {\"error\":1}\n data: {\"error\":1}\n{\"error\":1}\n\n":   false,
	"event: errors\nevent:  error\nevent: error \ndata: error\n": false,
	"\n\ufeffdata: {\"error\":1}\n\n":                            false,
	"\ufeff\ufeffdata: {\"error\":1}\n\n":                        false,
}

var lineEnds = []string{"\n", "\r", "\r\n"}

func TestEvents(t *testing.T) {
	for stream, want := range eventCases {
		for _, end := range lineEnds {
			wantScan(t, newEvents, strings.ReplaceAll(stream, "\n", end), nil, want)
		}
	}
}

// streamReportsError is the plain reading: split the lines, then gather each event's data.
func streamReportsError(t *testing.T, stream string) bool {
	stream = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(stream, "\ufeff"))
	data := ""
	for line := range strings.Lines(stream) {
		field, value, _ := strings.Cut(line, ":")
		switch value = strings.TrimPrefix(value, " "); {
		case line == "\n":
			data = ""
		case line == "data\n":
			data += "\n"
		case field == "data":
			data += value
		case field == "event" && value == "error\n":
			return true
		}
		if scan(t, newJSON(), data, nil) {
			return true
		}
	}
	return false
}

func FuzzEvents(f *testing.F) {
	for stream := range eventCases {
		for _, end := range lineEnds {
			f.Add(strings.ReplaceAll(stream, "\n", end), []byte{2, 0, 9, 5})
		}
	}
	f.Fuzz(func(t *testing.T, stream string, sizes []byte) {
		wantScan(t, newEvents, stream, sizes, streamReportsError(t, stream))
	})
}
