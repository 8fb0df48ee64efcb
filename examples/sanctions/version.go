package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
)

const versionSuffix = ".version"

// A version is what the server called the local copy. It is kept in a file beside it.
type version struct {
	ETag         string `json:"etag"`
	LastModified string `json:"lastModified"`
	// Digest ties the two to one source and one content, so that a 304 never
	// vouches for a copy that is missing, damaged or from elsewhere.
	Digest []byte `json:"digest"`
}

// newDigest returns the hash to write the list from source to.
func newDigest(source string) hash.Hash {
	digest := sha256.New()
	digest.Write([]byte(source + "\n"))
	return digest
}

func versionOf(header http.Header, digest hash.Hash) version {
	return version{ETag: header.Get("ETag"), LastModified: header.Get("Last-Modified"), Digest: digest.Sum(nil)}
}

// loadVersion returns the version of the file at path. In any doubt it returns
// none, which costs only a full download.
func loadVersion(source, path string) version {
	var v version
	record, err := os.ReadFile(filepath.Clean(path + versionSuffix))
	if err != nil || json.Unmarshal(record, &v) != nil {
		return version{}
	}
	list, err := os.Open(filepath.Clean(path))
	if err != nil {
		return version{}
	}
	defer list.Close()
	digest := newDigest(source)
	if _, err := io.Copy(digest, list); err != nil || !bytes.Equal(digest.Sum(nil), v.Digest) {
		return version{}
	}
	return v
}

func (v version) save(path string) error {
	return replaceFile(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(v) })
}

// addConditions asks for the list only if it is not v, and reports whether it could.
func (v version) addConditions(header http.Header) bool {
	if v.ETag != "" {
		header.Set("If-None-Match", v.ETag)
	}
	if v.LastModified != "" {
		header.Set("If-Modified-Since", v.LastModified)
	}
	return v.ETag != "" || v.LastModified != ""
}
