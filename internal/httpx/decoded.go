package httpx

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
)

// Decoded returns up to limit bytes of what body, the start of resp's, says. It is still
// compressed if the caller set Accept-Encoding. Only gzip is undone.
func Decoded(resp *http.Response, body []byte, limit int64) []byte {
	if !SameToken(resp.Header.Get("Content-Encoding"), "gzip") {
		return body
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return body
	}
	text, _ := io.ReadAll(io.LimitReader(unzipped, limit)) // a body that was cut short still has its start
	return text
}
