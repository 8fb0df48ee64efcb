package httpx

import (
	"bytes"
	"io"
	"reflect"
	"strings"
)

var nopCloserType = reflect.TypeOf(io.NopCloser(new(bytes.Reader)))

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
// http.NewRequest makes from bytes, which can neither block nor fail. Otherwise it
// returns nil.
func memoryOf(body any) any {
	v := reflect.Indirect(reflect.ValueOf(body))
	if !v.IsValid() || (v.Type() != nopCloserType && !isSDKWrapper(v.Type())) || !v.Field(0).CanInterface() {
		return nil
	}
	switch inner := v.Field(0).Interface().(type) {
	case *bytes.Reader, *bytes.Buffer, *strings.Reader:
		return inner
	default:
		return memoryOf(inner)
	}
}

func inMemory(body io.ReadCloser) bool { return memoryOf(body) != nil }

// Snapshot returns a GetBody for a body that is in memory and has not been read,
// without copying its bytes, and how many there are. It returns nil for any other.
func Snapshot(body io.ReadCloser) (getBody func() (io.ReadCloser, error), size int64) {
	switch r := memoryOf(body).(type) {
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
