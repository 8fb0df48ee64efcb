package reload

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	maxFileBytes = 1 << 20
	// settleTime is the pause between two reads of a file that has just been written.
	settleTime = 100 * time.Millisecond
	maxSettles = 20
)

// A file is what one look at a path found.
type file struct {
	path, text string
	err        error
}

func readAll(paths []string) []file {
	files := make([]file, len(paths))
	for i, path := range paths {
		files[i] = read(path)
	}
	return files
}

// readSettled is readAll for files that a writer may be in the middle of. If one has
// just changed, it reads until two reads agree.
func readSettled(paths []string) []file {
	files := readAll(paths)
	if !slices.ContainsFunc(paths, justWritten) {
		return files
	}
	for range maxSettles {
		time.Sleep(settleTime)
		previous := files
		files = readAll(paths)
		if same(files, previous) {
			return files
		}
	}
	files[0].err = fmt.Errorf("holdfast: cannot read policies from %q: the content keeps changing", paths)
	return files
}

func justWritten(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()).Abs() < settleTime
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

func same(a, b []file) bool {
	return slices.EqualFunc(a, b, func(a, b file) bool { return a.text == b.text && fmt.Sprint(a.err) == fmt.Sprint(b.err) })
}

// looksCutOff reports whether a file stops in the middle of a line, though its
// earlier version did not.
func looksCutOff(files, earlier []file) bool {
	for i, f := range files {
		if f.text != "" && strings.HasSuffix(earlier[i].text, "\n") && !strings.ContainsAny(f.text[len(f.text)-1:], "\n}]") {
			return true
		}
	}
	return false
}
