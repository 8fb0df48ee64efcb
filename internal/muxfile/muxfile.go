// Package muxfile is what a policy file may do to a transport.Mux, kept out of the public API.
package muxfile

import "github.com/holdfast/holdfast/policy"

// A Mux is the file's side of a transport.Mux.
type Mux interface {
	// Presets returns the guards that the program gave the Mux.
	Presets() []*policy.Guard
	// HostKey returns the one spelling of a host, or an error if it is none.
	HostKey(host string) (string, error)
	// SetHosts replaces the file's hosts.
	SetHosts(hosts []Host) error
}

// A Host has a guard of its own, which is named after it.
type Host struct {
	Key    string // from HostKey
	Preset string // the name of the guard whose configuration it copies
	// Prepare is given the host's guard, before its first call if it is new.
	Prepare func(*policy.Guard) error
}

// Of returns the Mux inside a *transport.Mux. Package transport sets it.
var Of func(mux any) Mux
