package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

const (
	newFileMode = 0o644
	maxLinks    = 40
	// abandonedAfter is far longer than a download may take.
	abandonedAfter = time.Hour
)

// followLinks returns the file that path leads to, which need not exist yet.
// Renaming over path itself would replace a symlink, not its target.
func followLinks(path string) (string, error) {
	for range maxLinks {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		if info, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) || (err == nil && info.Mode()&fs.ModeSymlink == 0) {
			return path, nil
		}
		if path, err = os.Readlink(path); err != nil {
			return "", err
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path // Join would resolve ".." without following links
		}
	}
	return "", errors.New("too many symlinks lead to " + path)
}

// removeLeftovers deletes the temporary files that killed runs left beside path.
// Until release is called, other runs leave this one's alone.
func removeLeftovers(path string) (release func()) {
	dir := filepath.Dir(path)
	temporary := regexp.MustCompile(`^\.` + regexp.QuoteMeta(filepath.Base(path)) + `\d{12,19}$`)
	return shareFolder(dir, func(alone bool) {
		files, _ := os.ReadDir(dir) // tidying must not stop the update
		for _, file := range files {
			if !temporary.MatchString(file.Name()) {
				continue
			}
			if info, err := file.Info(); err == nil && (alone || time.Since(info.ModTime()) > abandonedAfter) {
				_ = os.Remove(filepath.Join(dir, file.Name())) // the next run tries again
			}
		}
	})
}
