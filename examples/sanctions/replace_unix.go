//go:build unix

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// replaceFile gives path the content that write produces, if write returns nil.
// Readers see the old file or the new, whole, even after a power cut.
func replaceFile(path string, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	temp, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(dir), renameio.WithStaticPermissions(newFileMode), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer temp.Cleanup() //nolint:errcheck // the next run removes what is left
	if err := keepOwner(temp.File, path); err != nil {
		return err
	}
	if err := write(temp); err != nil {
		return err
	}
	if err := temp.CloseAtomicallyReplace(); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Clean(dir))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close()) // so that the rename lasts
}

// keepOwner gives temp the owner and group of the file at path, as far as this user
// may. It fails only if the group would lose its access.
func keepOwner(temp *os.File, path string) error {
	old, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // a new file has no owner to keep
	}
	owner := old.Sys().(*syscall.Stat_t)
	if temp.Chown(int(owner.Uid), int(owner.Gid)) == nil {
		return nil
	}
	const groupReads, allRead = 0o040, 0o004
	if err := temp.Chown(-1, int(owner.Gid)); err != nil && old.Mode()&(groupReads|allRead) == groupReads {
		return fmt.Errorf("cannot keep group %d of %s; run the job as a member of it: %w", owner.Gid, path, err)
	}
	return nil
}

// shareFolder calls tidy, telling it whether no other run is at work in dir. Then
// it marks this run as at work there, until release is called or the process ends.
func shareFolder(dir string, tidy func(alone bool)) (release func()) {
	folder, err := os.Open(filepath.Clean(dir))
	if err != nil {
		return func() {}
	}
	lock := func(how int) bool { return syscall.Flock(int(folder.Fd()), how|syscall.LOCK_NB) == nil }
	tidy(lock(syscall.LOCK_EX))
	lock(syscall.LOCK_SH)
	return func() { _ = folder.Close() } // nothing was written to it
}
