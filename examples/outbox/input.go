package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/holdfast/holdfast/outbox"
)

// enqueueLines stores every line that it has read, also after an interrupt.
func enqueueLines(interrupt context.Context, in io.Reader, alerts *outbox.Queue[alert], from, to string) error {
	for lines := bufio.NewReader(interruptible{interrupt, in}); ; {
		line, readErr := lines.ReadString('\n')
		var aside outbox.Option
		if readErr != nil && readErr != io.EOF {
			aside = outbox.Aside(outbox.Refused, "the line was cut short")
		}
		if text := strings.TrimSpace(validText(line)); text != "" {
			if _, err := alerts.Enqueue(context.WithoutCancel(interrupt), alert{from, to, text}, aside); err != nil {
				return err
			}
		}
		if readErr == io.EOF || errors.Is(readErr, context.Canceled) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

// validText replaces each byte that is not UTF-8, since the outbox refuses what JSON would change.
func validText(text string) string { return string([]rune(text)) }

// An interruptible starts no read once ctx has ended, and gives up on one that is blocked.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Canceled
	}
	var n int
	own, done := make([]byte, len(p)), make(chan error, 1)
	go func() {
		var err error
		n, err = r.Reader.Read(own)
		done <- err
	}()
	for interrupted, late := r.ctx.Done(), (<-chan time.Time)(nil); ; {
		select {
		case err := <-done:
			return copy(p, own[:n]), err
		case <-interrupted:
			interrupted, late = nil, time.After(500*time.Millisecond) // it may have taken something just now
		case <-late:
			return 0, context.Canceled
		}
	}
}
