package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/holdfast/holdfast/policy"
)

// maxListBytes keeps an endless response from filling the disk.
const maxListBytes = 512 << 20

type outcome struct {
	replaced bool
	entries  int // of the new list
}

// update makes one attempt to bring the local copy up to date.
func (j job) update(ctx context.Context, client *http.Client) (outcome, error) {
	path, err := followLinks(j.path)
	if err != nil {
		return outcome{}, err
	}
	versionPath, err := followLinks(j.path + versionSuffix)
	if err != nil {
		return outcome{}, err
	}
	release := removeLeftovers(versionPath)
	release() // the two files usually share a folder, and so a lock
	release = removeLeftovers(path)
	defer release()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, j.source, nil)
	if err != nil {
		return outcome{}, policy.Redact(err)
	}
	conditional := loadVersion(j.source, j.path).addConditions(req.Header)
	resp, err := client.Do(req)
	if err != nil {
		return outcome{}, policy.Redact(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotModified && conditional {
		return outcome{}, nil
	}
	if resp.StatusCode != http.StatusOK {
		return outcome{}, fmt.Errorf("the server answered %d", resp.StatusCode)
	}

	var entries int
	digest := newDigest(j.source)
	err = replaceFile(path, func(w io.Writer) (err error) {
		body := http.MaxBytesReader(nil, resp.Body, maxListBytes)
		entries, err = countEntries(io.TeeReader(body, io.MultiWriter(w, digest)))
		if err != nil || j.acceptShrink {
			return err
		}
		return checkSize(entries, path)
	})
	if err != nil {
		return outcome{}, err
	}
	return outcome{replaced: true, entries: entries}, versionOf(resp.Header, digest).save(versionPath)
}

// checkSize refuses a list that has lost more than a tenth of the local copy's
// entries. A copy that is missing or is no list sets no minimum.
func checkSize(entries int, path string) error {
	old, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil // there is nothing to compare with
	}
	defer old.Close()
	if before, _ := countEntries(old); entries < before*9/10 {
		return fmt.Errorf("the list shrank from %d entries to %d; if that is right, run once with -accept-shrink", before, entries)
	}
	return nil
}
