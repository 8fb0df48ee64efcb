package transport

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/policy"
)

const (
	fetchTimeout = 10 * time.Second
	// fetchRest is the time until the next fetch after one that was of no use: it failed for
	// good, or the API refused its token as it did the one before.
	fetchRest = 5 * time.Second
	// spreadTime is how long a new token may take to reach all of an API's servers.
	spreadTime = 1500 * time.Millisecond

	errFetchTimeout = redact.Plain("the fetch timed out")
)

// A TokenFunc gets a new token for [Bearer], never one from a cache: the last may have been
// refused. A zero expiry means none is known. An error is retried if it is marked
// policy.Retryable. Any other is also the answer to all calls for the next 5 s.
//
// ctx belongs to no call, and ends after 10 s. Until then the function is not called again.
type TokenFunc = func(ctx context.Context) (token string, expiry time.Time, err error)

// A tokenCache holds one token, and fetches the next once for all who need it.
type tokenCache struct {
	fetch TokenFunc

	mu        sync.Mutex
	current   *token      // nil until the first has come
	running   *tokenFetch // nil between fetches
	lastErr   error       // of the latest fetch
	backoff   time.Duration
	notBefore time.Time // for the next fetch
}

type token struct {
	value           string
	renewAt, expiry time.Time // zero if it does not expire
	trialEnd        time.Time // zero unless it replaces a token that was refused
	spreadAt        time.Time // zero unless it replaces a token
	accepted        atomic.Bool
	rejected        atomic.Bool
	sparedAt        atomic.Pointer[time.Time]
}

type tokenFetch struct {
	done  chan struct{}
	token *token
	err   error
}

// reject takes t out of use, and reports whether it did. An API that refuses a replacement
// too would refuse the next, and must not draw a fetch for every call.
func (t *token) reject() bool {
	if !t.accepted.Load() && time.Now().Before(t.trialEnd) {
		return false
	}
	if at := t.sparedAt.Load(); at != nil && time.Since(*at) < fetchRest && !t.rejected.Load() {
		return false
	}
	t.rejected.Store(true)
	return true
}

// spare keeps t in use for a while, since it was fetched in vain: one endpoint may refuse
// every token, while the others accept them.
func (t *token) spare() { t.sparedAt.CompareAndSwap(nil, new(time.Now())) }

func (c *tokenCache) get(ctx context.Context) (*token, error) {
	t, f, err := c.take(time.Now())
	if f == nil {
		return t, err
	}
	select {
	case <-f.done:
		return f.token, f.err
	case <-ctx.Done():
		return nil, fmt.Errorf("holdfast: waiting for a token: %w", ctx.Err())
	}
}

// take returns a token to use, or the fetch to wait for, or an error that still stands.
func (c *tokenCache) take(now time.Time) (*token, *tokenFetch, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, resting := c.current, now.Before(c.notBefore)
	if t != nil && !t.rejected.Load() && (t.expiry.IsZero() || now.Before(t.expiry)) {
		if !t.renewAt.IsZero() && !now.Before(t.renewAt) && !resting {
			c.start() // calls go on with the old one meanwhile
		}
		return t, nil, nil
	}
	if retry, _ := call.AsksForRetry(c.lastErr); resting && !retry && c.lastErr != nil {
		return nil, nil, c.lastErr
	}
	return nil, c.start(), nil
}

// start returns the fetch that is running, or begins one. The caller holds the lock.
func (c *tokenCache) start() *tokenFetch {
	if c.running == nil {
		f := &tokenFetch{done: make(chan struct{})}
		c.running = f
		time.AfterFunc(time.Until(c.notBefore), func() { c.run(f) })
	}
	return c.running
}

type fetchKey struct{ cache *tokenCache }

// isFetching reports whether a request under ctx is for the token itself, and so cannot wait for one.
func (c *tokenCache) isFetching(ctx context.Context) bool { return ctx.Value(fetchKey{c}) != nil }

func (c *tokenCache) run(f *tokenFetch) {
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), fetchKey{c}, true), fetchTimeout)
	defer cancel()
	// The function may ignore its context.
	stop := context.AfterFunc(ctx, func() { c.finish(f, "", time.Time{}, policy.Retryable(errFetchTimeout)) })
	defer stop()
	defer func() {
		if v := recover(); v != nil { // no caller could recover it on this goroutine
			c.finish(f, "", time.Time{}, fmt.Errorf("the function panicked with a %T", v))
		}
	}()
	value, expiry, err := c.fetch(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		err = policy.Retryable(errFetchTimeout)
	case err == nil && value == "":
		err = errors.New("the function returned an empty one")
	}
	c.finish(f, value, expiry, err)
}

// finish gives f its result, unless it has one.
func (c *tokenCache) finish(f *tokenFetch, value string, expiry time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != f {
		return
	}
	defer close(f.done)
	now := time.Now()
	c.running = nil
	if err != nil {
		f.err = c.noteFailure(now, err)
		return
	}
	f.token = &token{value: value, expiry: expiry}
	if !expiry.IsZero() {
		f.token.renewAt = expiry.Add(-min(expiry.Sub(now)/10, time.Minute))
	}
	if c.current != nil {
		f.token.spreadAt = now.Add(spreadTime)
	}
	if c.current != nil && c.current.rejected.Load() {
		f.token.trialEnd = now.Add(fetchRest)
	}
	c.current, c.lastErr, c.backoff, c.notBefore = f.token, nil, 0, time.Time{}
}

// noteFailure puts the next fetch off, and returns err as callers may see it.
func (c *tokenCache) noteFailure(now time.Time, err error) error {
	text := redact.Text(err.Error())
	if c.current != nil {
		text = strings.ReplaceAll(text, c.current.value, redact.Mask)
	}
	c.lastErr = redact.Error("holdfast: no token: "+text, err)
	if retry, _ := call.AsksForRetry(err); retry {
		c.backoff = min(max(2*c.backoff, fetchRest/10), fetchRest)
	} else {
		c.backoff = fetchRest
	}
	c.notBefore = now.Add(c.backoff)
	return c.lastErr
}
