package httpx

import (
	"context"
	"io"
	"net/http"
	"sync"
)

// Finished reports whether resp needs nothing more from the layers: it has no
// body, it has been read ahead to its end, or its connection now belongs to the
// caller. It reads an error response ahead, since SDKs often leave those open.
func Finished(ctx context.Context, req *http.Request, resp *http.Response) bool {
	if resp.StatusCode == http.StatusSwitchingProtocols || DropEmptyBody(req, resp) {
		return true
	}
	if resp.StatusCode < http.StatusBadRequest {
		return false
	}
	_, end := ReadAhead(ctx, resp).Head()
	return end != nil
}

// DropEmptyBody reports whether resp can have no body. If so it makes that plain
// with http.NoBody, which needs neither a read nor a Close.
func DropEmptyBody(req *http.Request, resp *http.Response) bool {
	if resp.Body == http.NoBody {
		return true
	}
	empty := resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified
	if resp.ProtoMajor == 2 {
		empty = (empty || resp.ContentLength == 0) && streamEnded(resp)
	}
	if (!empty && req.Method != http.MethodHead) || len(resp.Trailer) > 0 {
		return false
	}
	Discard(resp)
	resp.Body = http.NoBody
	return true
}

// A Watcher learns how a response body ended: nil if it was read to its end or
// closed, and otherwise the error of the read.
type Watcher interface{ BodyEnded(err error) }

// Watched is a response body that tells its Watcher, once, when it ends. It is
// made to be embedded in the Watcher.
type Watched struct {
	body    io.ReadCloser
	watcher Watcher
	once    sync.Once
}

// Watch puts w in place of resp's body.
func (w *Watched) Watch(resp *http.Response, watcher Watcher) {
	w.body, w.watcher = resp.Body, watcher
	resp.Body = w
}

func (w *Watched) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	switch err {
	case nil:
	case io.EOF:
		w.end(nil)
	default:
		w.end(err)
	}
	return n, err
}

// Close closes the body.
func (w *Watched) Close() error {
	// The watcher goes first, or a read that this Close breaks could be taken for a fault.
	w.end(nil)
	return w.body.Close()
}

// Inner implements Wrapper.
func (w *Watched) Inner() io.ReadCloser { return w.body }

// end tells the watcher now, unless it has been told.
func (w *Watched) end(err error) { w.once.Do(func() { w.watcher.BodyEnded(err) }) }
