//go:build !unix

package outbox

import "os/exec"

func dropRoot(string, ...*exec.Cmd) error { return nil }
