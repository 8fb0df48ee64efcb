package httpx

import (
	"bytes"
	"io"
	"reflect"
	"strings"
)

var nopCloserType = reflect.TypeOf(io.NopCloser(new(bytes.Reader)))

// A memory is a reader that can neither block nor fail.
type memory interface {
	io.Reader
	Len() int
}

// memoryOf returns the reader behind body if it is of the kinds that
// http.NewRequest makes from bytes, and otherwise nil.
func memoryOf(body io.ReadCloser) memory {
	if t := reflect.TypeOf(body); t != nopCloserType && !isStripeNopCloser(t) {
		return nil
	}
	switch r := reflect.ValueOf(body).Field(0).Interface().(type) {
	case *bytes.Reader, *bytes.Buffer, *strings.Reader:
		return r.(memory)
	default:
		return nil
	}
}

// isStripeNopCloser finds stripe-go's copy of io.NopCloser. It goes by name,
// because another type of that shape could have a Read of its own.
func isStripeNopCloser(t reflect.Type) bool {
	return t != nil && t.Name() == "nopReadCloser" && strings.HasPrefix(t.PkgPath(), "github.com/stripe/stripe-go/") &&
		t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).IsExported()
}

func inMemory(body io.ReadCloser) bool { return memoryOf(body) != nil }

// Snapshot returns a GetBody for a body that is in memory and has not been read,
// without copying its bytes. It returns nil for any other, or one longer than limit.
func Snapshot(body io.ReadCloser, limit int64) func() (io.ReadCloser, error) {
	m := memoryOf(body)
	if m == nil || int64(m.Len()) > limit {
		return nil
	}
	switch r := m.(type) {
	case *bytes.Buffer:
		return copiesOf(*bytes.NewReader(r.Bytes()))
	case *bytes.Reader:
		return copiesOf(*r)
	default:
		return copiesOf(*r.(*strings.Reader))
	}
}

func copiesOf[R any, P interface {
	*R
	io.Reader
}](start R) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(P(new(start))), nil }
}
