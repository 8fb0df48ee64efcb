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

// An sdkWrapper is a type that an SDK puts around a body for the sake of Close.
// They go by name, because another of the same shape could have a Read of its own.
type sdkWrapper struct{ module, name string }

var sdkWrappers = [...]sdkWrapper{
	{"github.com/stripe/stripe-go/", "nopReadCloser"},
	{"github.com/openai/openai-go/", "closeOnceReadCloser"},
}

func isSDKWrapper(t reflect.Type) bool {
	for _, w := range sdkWrappers {
		if t.Name() == w.name && strings.HasPrefix(t.PkgPath(), w.module) {
			return t.Kind() == reflect.Struct && t.NumField() > 0
		}
	}
	return false
}

// memoryOf returns the reader behind body if it is of the kinds that
// http.NewRequest makes from bytes, and otherwise nil.
func memoryOf(body any) memory {
	v := reflect.Indirect(reflect.ValueOf(body))
	if !v.IsValid() || (v.Type() != nopCloserType && !isSDKWrapper(v.Type())) || !v.Field(0).CanInterface() {
		return nil
	}
	switch inner := v.Field(0).Interface().(type) {
	case *bytes.Reader, *bytes.Buffer, *strings.Reader:
		return inner.(memory)
	default:
		return memoryOf(inner)
	}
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
