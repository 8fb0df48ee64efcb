package testkit

import (
	"io"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
)

// Func is a RoundTripper made of a function. Unlike a holdfasttest.Behavior it leaves the request
// body to the function.
type Func func(*http.Request) (*http.Response, error)

// RoundTrip implements http.RoundTripper.
func (f Func) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// A Body counts how often it is closed. A request cannot get it again.
type Body struct {
	io.Reader
	Closes atomic.Int64
}

// Close closes the Reader, if that can be closed.
func (b *Body) Close() error {
	b.Closes.Add(1)
	if closer, ok := b.Reader.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// ReaderFunc is a Reader made of a function.
type ReaderFunc func([]byte) (int, error)

func (f ReaderFunc) Read(p []byte) (int, error) { return f(p) }

// Noise returns n bytes with no pattern that could hide a misplaced piece. They
// are the same each time.
func Noise(n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return string(data)
}
