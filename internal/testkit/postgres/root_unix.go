//go:build unix

package postgres

import (
	"os"
	"os/exec"
	"syscall"
)

// dropRoot has the commands run in dir, and as nobody if need be: Postgres refuses to run as root.
func dropRoot(dir string, commands ...*exec.Cmd) error {
	const nobody = 65534
	if os.Getuid() != 0 {
		return nil
	}
	for _, cmd := range commands {
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return os.Chown(dir, nobody, nobody)
}
