// Package conformance is the suite that every layer, and every stack of them,
// must pass over HTTP/1.1 and HTTP/2. Only tests import it.
package conformance

import (
	"net/http"
	"testing"
	"testing/synctest"
)

// A Subject is a RoundTripper under test.
type Subject struct {
	// New returns a fresh one on top of base. Its timeouts, if it has any, must be
	// from ten seconds to a minute.
	New func(base http.RoundTripper) http.RoundTripper
	// Adds names the request headers that it may add.
	Adds []string
	// Retries says that it makes three or more attempts, a few milliseconds apart.
	Retries bool
	// TimesOut says that it gives up on a request that gets no answer.
	TimesOut bool
}

// Run tests s. No test that starts goroutines may run beside it.
func Run(t *testing.T, s Subject) {
	t.Helper()
	EachProtocol(t, func(t *testing.T, p Protocol) {
		for _, c := range healthyCases {
			if c.only == "" || c.only == p {
				t.Run("like the bare transport/"+c.name, func(t *testing.T) { c.compare(t, s, p) })
			}
		}
		for _, c := range contract {
			if c.only != "" && c.only != p {
				continue
			}
			t.Run(c.name, func(t *testing.T) {
				if !c.fakeTime {
					c.run(&rig{T: t, Subject: s, protocol: p, serve: Serve})
					return
				}
				synctest.Test(t, func(t *testing.T) { c.run(&rig{T: t, Subject: s, protocol: p, serve: ServeInMemory}) })
			})
		}
	})
}
