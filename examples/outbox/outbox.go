package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const retryEvery = 10 * time.Second

// An outbox sends the alerts in its box, in order, and none of them twice.
type outbox struct {
	box    *box
	twilio *transport.Transport
	log    *slog.Logger
	wake   chan struct{}
}

func newOutbox(dir string, log *slog.Logger, opts ...transport.Option) (*outbox, error) {
	b, err := openBox(dir)
	if err != nil {
		return nil, err
	}
	o := &outbox{box: b, log: log, wake: make(chan struct{}, 1)}
	onRecovery := policy.WithListener(func(e policy.Event) {
		if e.Kind == policy.Recovered {
			o.nudge()
		}
	})
	if o.twilio, err = transport.New(presets.TwilioAlerts(), append(opts, onRecovery, policy.WithLogger(log))...); err != nil {
		return nil, err
	}
	held, err := b.list(unsure)
	if len(held) > 0 {
		log.Error("alerts that may have gone out need a person", "count", len(held), "folder", b.path(unsure, ""))
	}
	return o, err
}

// add stores a before any attempt, so that no crash can lose it.
func (o *outbox) add(a alert) error {
	defer o.nudge()
	return o.box.add(a)
}

func (o *outbox) nudge() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// serve sends alerts until ctx ends, or until last is closed and none is pending.
func (o *outbox) serve(ctx context.Context, last <-chan struct{}) error {
	// No timer raises Recovered: with nobody calling, only a tick notices it.
	ticker := time.NewTicker(retryEvery)
	defer ticker.Stop()
	for {
		if empty, err := o.flush(ctx); err != nil || (empty && last == nil) {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-last:
			last = nil
		case <-o.wake:
		case <-ticker.C:
		}
	}
}

// flush sends what is pending, and stops at the first alert that must wait.
func (o *outbox) flush(ctx context.Context) (empty bool, err error) {
	names, err := o.box.list(pending)
	if err != nil {
		return false, err
	}
	for _, name := range names {
		if ctx.Err() != nil || o.twilio.Stats().State == policy.Open {
			return false, nil //nolint:nilerr // stopping is no failure
		}
		// Cancelling a send would leave its alert unsure, and the preset bounds the wait.
		if state, err := o.send(context.WithoutCancel(ctx), name); err != nil || state == pending {
			return false, err
		}
	}
	return true, nil
}

// send returns an error only if the disk fails.
func (o *outbox) send(ctx context.Context, name string) (state string, err error) {
	a, err := o.box.read(pending, name)
	if err != nil {
		o.log.Error("alert cannot be read", "file", o.box.path(refused, name), "error", err)
		return refused, o.box.move(name, pending, refused)
	}
	if err := o.box.move(name, pending, sending); err != nil {
		return "", err
	}
	state, err = sendSMS(ctx, o.twilio, a)
	switch state {
	case sent:
		return state, o.box.remove(sending, name)
	case pending:
		o.log.Warn("alert not sent, and kept", "error", err)
	default:
		o.log.Error("alert needs a person", "file", o.box.path(state, name), "error", err)
	}
	return state, o.box.move(name, sending, state)
}
