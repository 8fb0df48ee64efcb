package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// maxListBytes keeps an endless response from filling the disk.
const maxListBytes = 512 << 20

type outcome struct {
	replaced bool
	entries  int // of the new list
}

// update makes one attempt to bring the file at path level with source.
func update(ctx context.Context, client *http.Client, source, path string) (outcome, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err != nil {
		return outcome{}, withoutURL(err)
	}
	conditional := loadVersion(source, path).addConditions(req.Header)
	resp, err := client.Do(req)
	if err != nil {
		return outcome{}, withoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotModified && conditional {
		return outcome{}, nil
	}
	if resp.StatusCode != http.StatusOK {
		return outcome{}, fmt.Errorf("the server answered %d", resp.StatusCode)
	}

	var entries int
	digest := newDigest(source)
	err = replaceFile(path, func(w io.Writer) (err error) {
		body := http.MaxBytesReader(nil, resp.Body, maxListBytes)
		entries, err = countEntries(io.TeeReader(body, io.MultiWriter(w, digest)))
		return err
	})
	if err != nil {
		return outcome{}, err
	}
	return outcome{replaced: true, entries: entries}, versionOf(resp.Header, digest).save(path)
}

// withoutURL drops the URL that net/http puts in its errors: a mirror's may hold a token.
func withoutURL(err error) error {
	if quoted, ok := errors.AsType[*url.Error](err); ok {
		return quoted.Err
	}
	return err
}
