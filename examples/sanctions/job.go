package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A job is one night's update.
type job struct {
	source   string // the list's URL
	path     string // the local copy
	webhook  string // a secret; empty means no alert
	schedule policy.Policy
	log      *slog.Logger
	base     http.RoundTripper // nil means the network

	acceptShrink bool // take a list however much shorter it is
}

// run retries the whole update and not just its request, because a download can
// break, or prove to be no list, long after its headers.
func (j job) run(ctx context.Context) error {
	download, err := transport.New(presets.OFSI(), transport.WithBase(j.base), policy.WithLogger(j.log))
	if err != nil {
		return err
	}
	guard, err := policy.NewGuard(j.schedule, policy.WithLogger(j.log), policy.WithListener(func(e policy.Event) {
		if e.Kind == policy.GaveUp {
			j.raise(ctx, e) // Do waits for this, so the alert is out before the exit
		}
	}))
	if err != nil {
		return err
	}
	result, err := policy.Do(ctx, guard, func(ctx context.Context) (outcome, error) {
		return j.attempt(ctx, download.Client())
	})
	if err != nil {
		return err
	}
	if result.replaced {
		j.log.Info("sanctions list updated", "entries", result.entries)
	} else {
		j.log.Info("sanctions list unchanged")
	}
	return nil
}

func (j job) attempt(ctx context.Context, client *http.Client) (outcome, error) {
	result, err := j.update(ctx, client)
	switch {
	case err == nil || ctx.Err() != nil:
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		err = policy.Permanent(err) // a wrong path does not mend with time
	default:
		j.log.Warn("attempt failed", "error", err)
	}
	return result, err
}

func (j job) raise(ctx context.Context, e policy.Event) {
	if j.webhook == "" {
		j.log.Warn("no alert sent: " + webhookEnv + " is not set")
		return
	}
	// The event hides the error's text in case it holds a secret. Ours are redacted.
	text := fmt.Sprintf("The UK sanctions list was not updated (attempts: %d): %v", e.Attempts, errors.Unwrap(e.Err))
	if err := postAlert(ctx, j.webhook, text, transport.WithBase(j.base), policy.WithLogger(j.log)); err != nil {
		j.log.Error("the alert was not delivered", "error", err)
	}
}
