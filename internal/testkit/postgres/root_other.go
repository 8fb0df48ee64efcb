//go:build !unix

package postgres

import "os/exec"

func dropRoot(string, ...*exec.Cmd) error { return nil }
