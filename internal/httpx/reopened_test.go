package httpx

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

type countedCloses struct {
	io.Reader
	closes *atomic.Int32
}

func (c countedCloses) Close() error {
	c.closes.Add(1)
	return nil
}

func TestEachReopenedBodyIsClosedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var closes atomic.Int32
		ctx, cancel := context.WithCancel(t.Context())
		req := new(http.Request).WithContext(ctx)
		req.GetBody = func() (io.ReadCloser, error) { return countedCloses{strings.NewReader("x"), &closes}, nil }
		req.Body, _ = req.GetBody()
		closeReopened(req)
		closed, _ := req.GetBody()
		_ = closed.Close()
		_, _ = req.GetBody() // and forgotten
		cancel()
		if synctest.Wait(); closes.Load() != 2 {
			t.Errorf("got %d closes of 2 bodies", closes.Load())
		}
	})
}
