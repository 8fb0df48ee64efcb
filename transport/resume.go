package transport

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
)

const (
	// maxFruitless requests in a row may bring nothing. A download goes on for as long as it gains.
	maxFruitless = 5
	resumeWait   = 100 * time.Millisecond // it doubles while requests bring nothing
)

// A resumedBody is a download that asks for the rest of the same version when it breaks.
type resumedBody struct {
	attempt        *attempt
	etag, encoding string
	length         int64 // negative if it is unknown

	offset    int64
	resumed   bool
	fruitless int   // requests since the last byte
	broke     error // of a read that has not been made good

	mu     sync.Mutex // a Close may come during a Read
	part   io.ReadCloser
	closed bool
}

// makeResumable has a's response survive a broken connection, if the vendor allows that.
func (a *attempt) makeResumable() {
	resp, req := a.resp, a.x.req
	if len(resp.Header["Accept-Ranges"]) == 0 || !a.Call.Retried() || !a.Call.Repeatable() {
		return
	}
	etag := resp.Header.Get("Etag")
	offered := resp.StatusCode == http.StatusOK && strings.HasPrefix(etag, `"`) && strings.EqualFold(resp.Header.Get("Accept-Ranges"), "bytes")
	if !offered || resp.ContentLength == 0 || resp.Body == http.NoBody || len(resp.Trailer) > 0 {
		return
	}
	if (req.Method == http.MethodGet || req.Method == "") && !httpx.HasBody(req) && httpx.HeaderValue(req.Header, "Range") == "" {
		resp.Body = &resumedBody{attempt: a, etag: etag, encoding: resp.Header.Get("Content-Encoding"), length: resp.ContentLength, part: resp.Body}
	}
}

func (b *resumedBody) Read(p []byte) (int, error) {
	for {
		whole := b.broke == nil || b.resume()
		if !whole {
			return 0, b.broke
		}
		n, err := b.part.Read(p)
		b.offset += int64(n)
		if n > 0 {
			b.fruitless = 0
		}
		if err == io.EOF && b.resumed && b.offset < b.length {
			err = io.ErrUnexpectedEOF
		}
		if !httpx.Broke(err) {
			b.broke = nil
			return n, err
		}
		b.broke = err
		if n > 0 {
			return n, nil
		}
	}
}

// resume reports whether the rest of the download has taken the place of the broken part.
func (b *resumedBody) resume() bool {
	for b.fruitless < maxFruitless && b.mayAsk() {
		select {
		case <-time.After(resumeWait << b.fruitless):
		case <-b.attempt.Done():
			continue
		}
		b.fruitless++
		resp, err := b.request()
		if err == nil && b.continues(resp) {
			b.resumed = true
			return b.replace(resp.Body)
		}
		httpx.Discard(resp)
		if call.Refusal(err) || (err == nil && (resp.StatusCode < http.StatusInternalServerError || resp.Header.Get("Retry-After") != "")) {
			break
		}
	}
	b.fruitless = maxFruitless
	return false
}

func (b *resumedBody) mayAsk() bool {
	b.mu.Lock()
	closed := b.closed
	b.mu.Unlock()
	return !closed && b.attempt.Err() == nil && !b.attempt.x.cancelledByChannel() && b.attempt.Call.Check() == nil
}

func (b *resumedBody) request() (*http.Response, error) {
	x := b.attempt.x
	req := x.req.Clone(b.attempt)
	req.Header.Set("Range", fmt.Sprintf("bytes=%d-", b.offset))
	req.Header.Set("If-Range", b.etag)
	return sendAs(x.layer.Next, x.upload.req, req)
}

// continues reports whether resp is all the rest of the same bytes. It does not rely on the
// server to have obeyed If-Range.
func (b *resumedBody) continues(resp *http.Response) bool {
	var first, last, length int64
	_, err := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &length)
	same := resp.StatusCode == http.StatusPartialContent && resp.Header.Get("Etag") == b.etag && resp.Header.Get("Content-Encoding") == b.encoding
	if err != nil || !same || first != b.offset || last != length-1 || (b.length >= 0 && length != b.length) {
		return false
	}
	b.length = length
	return true
}

func (b *resumedBody) replace(part io.ReadCloser) (open bool) {
	b.mu.Lock()
	open = !b.closed
	if open {
		b.part, part = part, b.part
	}
	b.mu.Unlock()
	_ = part.Close() // it is broken, or no longer wanted
	return open
}

func (b *resumedBody) Close() error {
	b.mu.Lock()
	part := b.part
	b.closed = true
	b.mu.Unlock()
	return part.Close()
}
