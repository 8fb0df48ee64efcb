package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"
	"unicode/utf8"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const (
	retryEvery = 10 * time.Second
	stuckFor   = 15 * time.Minute
	// maxStreak alerts set aside in a row show that the fault is not theirs.
	maxStreak = 3
	maxText   = 1600 // characters, Twilio's limit
)

// An outbox sends the alerts in its box, in order, and none of them twice.
type outbox struct {
	box    *box
	twilio *transport.Transport
	log    *slog.Logger
	wake   chan struct{}

	// These belong to the goroutine that sends.
	notBefore time.Time
	doubt     bool  // Twilio may be down, and must answer a probe before it gets an alert
	streak    int   // alerts set aside since one was sent
	stuck     error // trouble that waiting is unlikely to mend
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
	if o.doubt = len(held) > 0; o.doubt {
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

// serve sends alerts until ctx ends, or until last is closed and none is pending
// or the outbox is stuck.
func (o *outbox) serve(ctx context.Context, last <-chan struct{}) error {
	// No timer raises Recovered: with nobody calling, only a tick notices it.
	ticker := time.NewTicker(retryEvery)
	defer ticker.Stop()
	for ended := false; ; {
		switch empty, err := o.flush(ctx); {
		case err != nil, ended && empty:
			return err
		case ended && o.stuck != nil:
			return o.stuck
		}
		select {
		case <-ctx.Done():
			return nil
		case <-last:
			ended, last = true, nil
		case <-o.wake:
		case <-ticker.C:
		}
	}
}

// flush sends what is pending, and stops at the first alert that must wait.
func (o *outbox) flush(ctx context.Context) (empty bool, err error) {
	ours, err := o.box.claim()
	if err != nil {
		return false, err
	}
	names, err := o.box.list(pending)
	if err != nil {
		return false, err
	}
	for _, name := range names {
		if !ours || !o.ready(ctx) {
			return false, nil
		}
		// Cancelling a send would leave its alert unsure, and the preset bounds the wait.
		if state, err := o.send(context.WithoutCancel(ctx), name); err != nil || state == pending {
			return false, err
		}
	}
	return true, nil
}

// ready reports whether an alert may go out now. In an outage each one that is
// tried ends up unsure, so a probe takes its place.
func (o *outbox) ready(ctx context.Context) bool {
	if ctx.Err() != nil || time.Now().Before(o.notBefore) || o.twilio.Stats().State == policy.Open {
		return false
	}
	if o.doubt {
		r := probe(ctx, o.twilio)
		if o.doubt = r.state() == unsure || (r.state() == pending && !r.accountTrouble()); o.doubt {
			o.pause(r)
		}
	}
	return !o.doubt
}

// send returns an error only if the disk fails.
func (o *outbox) send(ctx context.Context, name string) (state string, err error) {
	a, err := o.box.read(pending, name)
	if err != nil || utf8.RuneCountInString(a.Text) > maxText {
		o.log.Error("alert is unreadable or too long", "file", o.box.path(refused, name))
		return refused, o.box.move(name, pending, refused)
	}
	if err := o.box.move(name, pending, sending); err != nil {
		return "", err
	}
	r := sendSMS(ctx, o.twilio, a)
	state, o.stuck = r.state(), nil
	switch state {
	case sent:
		o.streak = 0
		return state, o.box.remove(sending, name)
	case pending:
		o.log.Warn("alert not sent, and kept", "cause", r.String())
	default:
		o.streak++
		o.log.Error("alert needs a person", "file", o.box.path(state, name), "cause", r.String())
	}
	if r.accountTrouble() || (state != pending && o.streak >= maxStreak) {
		o.stuck = fmt.Errorf("alerts are not getting through: %v", r)
		o.log.Error("sending is on hold", "for", stuckFor, "cause", r.String())
	}
	o.doubt = state == unsure
	if state != refused || o.stuck != nil {
		o.pause(r)
	}
	return state, o.box.move(name, sending, state)
}

func (o *outbox) pause(r reply) {
	wait := retryEvery
	if o.stuck != nil {
		wait = stuckFor
	}
	o.notBefore = time.Now().Add(max(wait, r.retryAfter))
}
