package httpx_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/httpx"
)

func TestSplitterFindsTheSameEventsHoweverTheBytesAreCut(t *testing.T) {
	for _, c := range []struct {
		framing httpx.Framing
		text    string
		want    []string
	}{
		{httpx.SSE, "\ufeffdata: a\r\ndata:b\r\n\r\n: comment\n\nevent: error\r\rid: 1\ndata: c", []string{"a\nb", "!", "c"}},
		{httpx.SSE, "data: a\r\r\ndata: b\n\rdata: c\r\ndata: d\rdata: e\n\n", []string{"a", "b", "c\nd\ne"}},
		{httpx.Lines, "a\r\n\n \nb", []string{"a", "b"}},
		{httpx.Records, "\x1e{}\n\x1e{\n \"a\": {\n }\n}\n\x1e1\n", []string{"{}", "{\n \"a\": {\n }\n}", "1"}},
		{httpx.Lines, strings.Repeat("x", 3<<20) + "\nb\n", []string{strings.Repeat("x", 1<<20), "b"}},
	} {
		for _, size := range []int{1, 2, 3, 7, len(c.text)} {
			var got []string
			note := func(e httpx.Event) bool {
				text := string(e.Data)
				if e.IsError {
					text += "!"
				}
				got = append(got, text)
				return true
			}
			s := httpx.Splitter{Framing: c.framing}
			for piece := range slices.Chunk([]byte(c.text), size) {
				s.Split(piece, note)
			}
			if s.Flush(note); !slices.Equal(got, c.want) {
				t.Errorf("%.40q in pieces of %d: got %.40q", c.text, size, got)
			}
		}
	}
}
