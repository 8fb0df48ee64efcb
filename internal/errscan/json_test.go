package errscan_test

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/errscan"
)

type scanner interface {
	io.Writer
	Failed() bool
}

// scan writes body to s in pieces whose lengths are sizes, and then the rest.
func scan(t *testing.T, s scanner, body string, sizes []byte) bool {
	t.Helper()
	for i := 0; body != ""; i++ {
		size := len(body)
		if i < len(sizes) {
			size = min(size, int(sizes[i]))
		}
		if n, err := s.Write([]byte(body[:size])); n != size || err != nil {
			t.Fatalf("Write of %d bytes = %d, %v", size, n, err)
		}
		body = body[size:]
	}
	return s.Failed()
}

// wantScan checks the verdict on body whole, byte by byte and split by sizes.
func wantScan(t *testing.T, fresh func() scanner, body string, sizes []byte, want bool) {
	t.Helper()
	for _, split := range [][]byte{nil, []byte(strings.Repeat("\x01", len(body))), sizes} {
		if got := scan(t, fresh(), body, split); got != want {
			t.Fatalf("%q split by %v: Failed() = %v, want %v", body, split, got, want)
		}
	}
}

func newJSON() scanner { return new(errscan.JSON) }

var jsonCases = map[string]bool{
	`{"error":{"code":502,"message":"down"}}`:                        true,
	"\n\t { \"id\" : 1e3, \"error\"\r\n:\n\"down\" }":                true,
	`{"a":[{"b":"}]\\"}],"c":"\"\\\"","error":0}`:                    true,
	`{"\u0065rror":true}`:                                            true,
	`{"error":null,"error":[]}`:                                      true,
	`{"type":"error","code":"server_error"}`:                         true,
	`{"type":"response.failed","response":{"error":{"code":"x"}}}`:   true,
	`{"choices":[{"message":{}},{"error":{"code":502}}]}`:            true,
	`{"choices":[[],"x",{"finish_reason":"err\u006fr"}]}`:            true,
	`{"choices":[{}],"response":{},"error":1}`:                       true,
	`{"error":null,"type":"message"}`:                                false,
	`{"error":false,"errors":[1],"Error":1,"erro":1,"":1}`:           false,
	`{"id":"error","finish_reason":"error","type":["error"]}`:        false,
	`{"content":"\",\"error\":{\"code\":1}"}`:                        false,
	`{"choices":[{"finish_reason":"stop","message":{"error":1}}]}`:   false,
	`{"choices":["error",[{"error":1}],{"type":"error"}]}`:           false,
	`{"choices":{"error":1},"response":[{"error":1}]}`:               false,
	`{"response":{"error":null,"response":{"error":1}}}`:             false,
	`{"data":{"error":1,"choices":[{"error":1}]}}`:                   false,
	`{"error` + strings.Repeat(`\u0020`, 20) + `":1,"n":1e99999999}`: false,
	`[{"error":1}]`: false,
	`"error"`:       false,
	`[DONE]`:        false,
	``:              false,
}

func TestJSON(t *testing.T) {
	for body, want := range jsonCases {
		wantScan(t, newJSON, body, nil, want)
	}
}

func TestJSONAllocatesNothing(t *testing.T) {
	body := []byte(`{"id":"a\nb","choices":[{"finish_reason":"stop","message":{"content":"` + strings.Repeat(`say \"hi\"\n`, 1000) + `"}}]}`)
	s := new(errscan.JSON)
	if n := testing.AllocsPerRun(10, func() { *s = errscan.JSON{}; _, _ = s.Write(body) }); n != 0 {
		t.Errorf("%v allocations, want none", n)
	}
}

// reportsError reads one value with encoding/json. It goes by tokens, since a map
// would lose a repeated key. path is where the value is, such as "/choices[]/error".
func reportsError(dec *json.Decoder, path string) bool {
	token, _ := dec.Token() // the text is valid
	found := false
	switch path {
	case "/error", "/response/error", "/choices[]/error":
		found = token != nil && token != false
	case "/type", "/choices[]/finish_reason":
		found = token == "error"
	}
	opener, nested := token.(json.Delim)
	if !nested {
		return found
	}
	for dec.More() {
		step := "[]"
		if opener == '{' {
			key, _ := dec.Token()
			step = "/" + strings.NewReplacer("/", "?", "[", "?").Replace(key.(string))
		}
		found = reportsError(dec, path+step) || found
	}
	_, _ = dec.Token()
	return found
}

func FuzzJSON(f *testing.F) {
	for body := range jsonCases {
		f.Add(body, []byte{3, 0, 7, 2})
	}
	f.Fuzz(func(t *testing.T, body string, sizes []byte) {
		// Invalid text has no right answer, but the split must not change it.
		want := scan(t, newJSON(), body, nil)
		if json.Valid([]byte(body)) {
			dec := json.NewDecoder(strings.NewReader(body))
			dec.UseNumber()
			want = reportsError(dec, "")
		}
		wantScan(t, newJSON, body, sizes, want)
	})
}
