package httpx

import (
	"bytes"
	"io"
	"net/http"
	"reflect"
	"strings"
)

var nopCloserType = reflect.TypeOf(io.NopCloser(new(bytes.Reader)))

type memoryReader interface{ Len() int }

// memoryOf returns the bytes.Reader, bytes.Buffer or strings.Reader that body gets its
// bytes from, or nil. It looks through structs that embed a reader. unchanged says that
// none of those could have a Read of its own.
func memoryOf(body any) (reader memoryReader, unchanged bool) {
	if metered, ok := body.(*MeteredBody); ok {
		return memoryOf(metered.body)
	}
	v := reflect.Indirect(reflect.ValueOf(body))
	if v.Kind() != reflect.Struct || v.NumField() == 0 {
		return nil, false
	}
	first := v.Field(0)
	if first.Kind() != reflect.Interface || !first.CanInterface() {
		return nil, false
	}
	switch inner := first.Interface().(type) {
	case *bytes.Reader, *bytes.Buffer, *strings.Reader:
		reader, unchanged = inner.(memoryReader), true
	default:
		reader, unchanged = memoryOf(inner)
	}
	return reader, unchanged && v.Type() == nopCloserType
}

// InMemory reports whether req's body can neither block nor fail. An SDK's own
// wrapper around bytes counts if the request has GetBody too.
func InMemory(req *http.Request) bool {
	reader, unchanged := memoryOf(req.Body)
	return reader != nil && (unchanged || req.GetBody != nil)
}

// Snapshot returns a GetBody for a body that is in memory and has not been read,
// without copying its bytes, and how many there are. It returns nil for any other.
func Snapshot(body io.ReadCloser) (getBody func() (io.ReadCloser, error), size int64) {
	reader, unchanged := memoryOf(body)
	if !unchanged {
		return nil, 0
	}
	switch r := reader.(type) {
	case *bytes.Buffer:
		return copiesOf(*bytes.NewReader(r.Bytes())), int64(r.Len())
	case *bytes.Reader:
		return copiesOf(*r), int64(r.Len())
	case *strings.Reader:
		return copiesOf(*r), int64(r.Len())
	default:
		return nil, 0
	}
}

func copiesOf[R any, P interface {
	*R
	io.Reader
}](start R) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(P(new(start))), nil }
}

// Bytes reads a body that is in memory. The caller must not change the result: if the body is a
// slice of bytes, that is not copied.
func Bytes(body io.Reader) []byte {
	reader, unchanged := memoryOf(body)
	if slice, ok := reader.(*bytes.Reader); ok && unchanged {
		var all keptWrite
		_, _ = slice.WriteTo(&all) // it makes one write, of its own slice
		return all
	}
	var all bytes.Buffer
	_, _ = io.Copy(&all, body) // memory cannot fail
	return all.Bytes()
}

type keptWrite []byte

func (k *keptWrite) Write(p []byte) (int, error) {
	*k = p
	return len(p), nil
}
