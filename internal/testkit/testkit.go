// Package testkit has the stubs that tests in several packages share.
package testkit

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
)

// Reply returns a response. header is a list of names and values.
func Reply(status int, body string, header ...string) *http.Response {
	resp, _ := holdfasttest.Answer(status, body, header...)(nil, nil) // it needs no request, and never fails
	return resp
}

// Sleep waits for d, or returns ctx's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Spread runs f calls times, from the given number of goroutines.
func Spread(calls, goroutines int, f func()) {
	jobs := make(chan struct{}, calls)
	for range calls {
		jobs <- struct{}{}
	}
	close(jobs)
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(func() {
			for range jobs {
				f()
			}
		})
	}
	wg.Wait()
}

// Log collects the lines of a logger.
type Log struct {
	Level slog.LevelVar // INFO at first

	mu  sync.Mutex
	buf bytes.Buffer
}

// Logger returns a logger that writes text to l.
func (l *Log) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: &l.Level}))
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}

// Count returns how often text has been logged.
func (l *Log) Count(text string) int { return strings.Count(l.String(), text) }

// Quiet is a logger that keeps nothing.
var Quiet = slog.New(slog.DiscardHandler)
