package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// replaceFile gives path the content that write produces, if write returns nil.
// renameio leaves Windows out, because it does not promise that a rename is atomic.
func replaceFile(path string, write func(io.Writer) error) error {
	name := filepath.Join(filepath.Dir(path), fmt.Sprintf(".%s%019d", filepath.Base(path), rand.Int64()))
	temp, err := os.OpenFile(filepath.Clean(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, newFileMode)
	if err != nil {
		return err
	}
	defer os.Remove(name) // finds nothing once it is renamed
	if err := errors.Join(write(temp), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(name, path)
}

// shareFolder needs no lock: Windows does not delete a file that another run has open.
func shareFolder(_ string, tidy func(alone bool)) (release func()) {
	tidy(true)
	return func() {}
}
