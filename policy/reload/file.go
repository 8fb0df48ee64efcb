package reload

import (
	"errors"
	"fmt"
	"io"
	"os"
)

const maxFileBytes = 1 << 20

// A file is what one look at a path found.
type file struct {
	path, text string
	err        error
}

func read(path string) file {
	text, err := readText(path)
	if err != nil {
		err = fmt.Errorf("holdfast: cannot read policies from %q: %w", path, err)
	}
	return file{path: path, text: text, err: err}
}

func readText(path string) (string, error) {
	// This comes first because opening a FIFO waits for its writer.
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	f, err := os.Open(path) //nolint:gosec // the program chooses the path
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return "", errors.New("it is larger than 1 MiB")
	}
	return string(data), err
}

func (f file) equal(other file) bool {
	return f.text == other.text && fmt.Sprint(f.err) == fmt.Sprint(other.err)
}
