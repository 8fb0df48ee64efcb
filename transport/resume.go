package transport

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/scope"
)

const (
	maxResumes = 5
	resumeWait = 100 * time.Millisecond // it doubles while requests bring nothing
)

// A resumedBody is a download that asks for the rest of the same version when it breaks.
type resumedBody struct {
	attempt        *attempt
	etag, encoding string
	length         int64 // negative if it is unknown

	offset    int64
	resumes   int
	fruitless int   // requests since the last byte
	broke     error // of a read that has not been made good

	mu     sync.Mutex // a Close may come during a Read
	part   io.ReadCloser
	latest *scope.Context // of the latest request for the rest; may be nil
	closed bool
}

func offersRanges(resp *http.Response) bool { return len(resp.Header["Accept-Ranges"]) > 0 }

// makeResumable has a's response survive a broken connection, if the vendor allows that.
func (a *attempt) makeResumable() {
	resp, req := a.resp, a.x.original
	if !offersRanges(resp) {
		return
	}
	etag := resp.Header.Get("Etag")
	offered := resp.StatusCode == http.StatusOK && strings.HasPrefix(etag, `"`) && strings.EqualFold(resp.Header.Get("Accept-Ranges"), "bytes")
	if !offered || resp.ContentLength == 0 || resp.Body == http.NoBody || len(resp.Trailer) > 0 || httpx.IsStream(req, resp) {
		return
	}
	if a.x.repeatable && (req.Method == http.MethodGet || req.Method == "") && !httpx.HasBody(req) && httpx.HeaderValue(req.Header, "Range") == "" {
		resp.Body = &resumedBody{attempt: a, etag: etag, encoding: resp.Header.Get("Content-Encoding"), length: resp.ContentLength, part: resp.Body}
	}
}

func (b *resumedBody) Read(p []byte) (int, error) {
	for {
		if b.broke != nil && !b.resume() {
			return 0, b.broke
		}
		n, err := b.part.Read(p)
		if b.offset += int64(n); n > 0 {
			b.fruitless = 0
		}
		if err == io.EOF && b.resumes > 0 && b.offset < b.length {
			err = io.ErrUnexpectedEOF
		}
		if b.broke = nil; !httpx.Broke(err) {
			return n, err
		}
		if b.broke = err; n > 0 {
			return n, nil
		}
	}
}

// resume reports whether the rest of the download has taken the place of the broken part.
func (b *resumedBody) resume() bool {
	for b.resumes < maxResumes {
		b.resumes++
		ctx := b.begin()
		if ctx == nil {
			break
		}
		select {
		case <-time.After(resumeWait << b.fruitless):
		case <-ctx.Done():
			continue
		}
		b.fruitless++
		resp, err := b.request(ctx)
		if err == nil && b.continues(resp) {
			return b.replace(resp.Body)
		}
		httpx.Discard(resp)
		if engine.Refusal(err) || (err == nil && (resp.StatusCode < http.StatusInternalServerError || resp.Header.Get("Retry-After") != "")) {
			break
		}
	}
	b.resumes = maxResumes
	return false
}

// begin returns the context for another request, or nil if the call may make none.
func (b *resumedBody) begin() *scope.Context {
	if b.attempt.Err() != nil || b.attempt.x.cancelledByChannel() || b.attempt.x.call.Check() != nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.latest != nil {
		b.latest.Release()
	}
	if b.closed {
		return nil
	}
	b.latest = new(scope.Context)
	b.latest.Init(b.attempt.x.call.Root)
	scope.OnEnd(&b.attempt.Attempt, b.latest.Release) // as when it loses a race
	return b.latest
}

func (b *resumedBody) request(ctx *scope.Context) (*http.Response, error) {
	x, trace := b.attempt.x, new(httpx.SendTrace)
	trace.Follow(b.attempt.Within(ctx), ctx, ctx.Elapsed(), x.stack.pool, httpx.Plan{})
	req := x.keyed.Clone(trace)
	req.Header.Set("Range", fmt.Sprintf("bytes=%d-", b.offset))
	req.Header.Set("If-Range", b.etag)
	return trace.End(sendAs(x.stack.Next, x.original, req))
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
	if open = !b.closed; open {
		b.part, part = part, b.part
	}
	b.mu.Unlock()
	_ = part.Close() // it is broken, or no longer wanted
	return open
}

func (b *resumedBody) Close() error {
	b.mu.Lock()
	part, latest := b.part, b.latest
	b.closed = true
	b.mu.Unlock()
	if latest != nil {
		defer latest.Release()
	}
	return part.Close()
}
