package redisstore

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/redact"
)

const (
	// silence on the subscription earns a ping; twice that, a new connection.
	silence          = 10 * time.Second
	resubscribeDelay = time.Second
	// forbiddenDelay is long because an ACL seldom changes.
	forbiddenDelay = time.Minute
)

// Listen implements fleet.Backend. PubSub.Channel is not used because it redials
// ten times a second through an outage.
func (b *backend) Listen(ctx context.Context, notify func(fleet.Notice)) {
	for {
		delay := resubscribeDelay
		lost := fleet.Notice{Lost: true}
		err := b.subscribe(ctx, notify)
		if errors.Is(err, redis.ErrClosed) {
			return
		}
		if redis.HasErrorPrefix(err, "NOPERM") {
			delay, lost.Misconfigured = forbiddenDelay, string(explain(err.Error()))
		}
		if ctx.Err() == nil {
			notify(lost)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

// subscribe passes on notices for as long as one connection lasts, and returns
// what ended it.
func (b *backend) subscribe(ctx context.Context, notify func(fleet.Notice)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sub := b.client.Subscribe(ctx, b.names.channel())
	context.AfterFunc(ctx, func() { _ = sub.Close() }) // which also ends a read
	for pinged := false; ; {
		received, err := sub.ReceiveTimeout(ctx, silence)
		pinged = !pinged && redact.IsTimeout(err)
		if pinged {
			err = sub.Ping(ctx)
		}
		if err != nil {
			return err
		}
		switch received := received.(type) {
		case *redis.Subscription:
			notify(fleet.Notice{}) // for what happened before it
		case *redis.Message:
			if words := strings.SplitN(received.Payload, " ", 3); len(words) > 1 {
				n := fleet.Notice{Sender: words[0], Name: unescape(words[1]), HasCircuit: len(words) > 2}
				if n.HasCircuit {
					n.Circuit = unescape(words[2])
				}
				notify(n)
			}
		}
	}
}
