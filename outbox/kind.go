package outbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"time"

	"github.com/riverqueue/river"
)

// A Kind says how to send one kind of message. Its arguments, a T, are stored as JSON, so
// keep credentials out of them and in the functions.
type Kind[T any] struct {
	// Name is stored with each message, so it must not change. It has up to 50 lower-case
	// letters and digits, which single hyphens or underscores may separate.
	Name string
	// Send calls the vendor, and returns nil once the message has taken effect. It must pass
	// ctx to every call: for an SDK that takes none, through Transport.ClientFor.
	Send func(ctx context.Context, args T) error
	// Ask finds out from the vendor whether a message that is in doubt took effect. since is the
	// earliest time at which it can have been sent. After false the message is sent again, so
	// return an error when unsure. True ends the message, so of several writes ask about the last.
	// If Ask is nil, such a message is set aside.
	Ask func(ctx context.Context, args T, since time.Time) (tookEffect bool, err error)
	// AskAfter gives the vendor time to list a message before Ask runs. Zero means a minute.
	AskAfter time.Duration
	// AtLeastOnce is for a receiver that drops repeats. A message in doubt is sent again, with
	// the same [MessageID], and needs neither Ask nor a person. All of Send may be repeated.
	AtLeastOnce bool
	// Attempts is how many setbacks a message may have: crashes, sends that Ask found had no
	// effect, lasting errors of Ask, and requests that could not be made. Waiting for the vendor
	// does not count. Zero means 25.
	Attempts int
	// Workers is how many messages of this kind one process sends at once. Zero means 16.
	Workers int
}

var kindName = regexp.MustCompile(`^[a-z0-9]+([_-][a-z0-9]+)*$`)

// Register adds a kind of message to b, with workers of its own.
func Register[T any](b *Box, kind Kind[T]) (*Queue[T], error) {
	kind.AskAfter = cmp.Or(kind.AskAfter, time.Minute)
	kind.Attempts = cmp.Or(kind.Attempts, 25)
	kind.Workers = cmp.Or(kind.Workers, 16)
	err := errors.Join(checkDuration("Kind.AskAfter", kind.AskAfter, 24*time.Hour), checkStorable(reflect.TypeFor[T](), map[reflect.Type]bool{}))
	switch {
	case err != nil:
		return nil, err
	case b == nil || kind.Send == nil:
		return nil, errors.New("outbox: Register needs a Box and a Kind.Send, and one is nil")
	case kind.AtLeastOnce && kind.Ask != nil:
		return nil, errors.New("outbox: a Kind with AtLeastOnce never asks, so leave out either that or Ask")
	case len(kind.Name) > 50 || !kindName.MatchString(kind.Name):
		return nil, fmt.Errorf("outbox: Kind.Name %q must be up to 50 lower-case letters and digits, with single hyphens or underscores between", kind.Name)
	case kind.Attempts < 1 || kind.Attempts > 10_000 || kind.Workers < 1 || kind.Workers > river.QueueNumWorkersMax:
		return nil, errors.New("outbox: Kind.Attempts and Kind.Workers must be from 1 to 10,000")
	}
	q := &Queue[T]{box: b, kind: kind, name: queuePrefix + kind.Name}
	q.slowRuns = make(chan struct{}, max(kind.Workers/2, 1))
	q.unstored = make(chan struct{}, 2*kind.Workers)
	q.habits = &habits{store: b.store, db: b.db, queue: q.name, log: b.cfg.Logger}
	if _, taken := b.queues.LoadOrStore(kind.Name, q); taken {
		return nil, fmt.Errorf("outbox: the kind %q is already registered", kind.Name)
	}
	err = b.store.Queues().Add(q.name, river.QueueConfig{MaxWorkers: kind.Workers, FetchCooldown: fetchCooldown, FetchPollInterval: b.cfg.poll()})
	if err != nil {
		b.queues.Delete(kind.Name)
		return nil, b.explain("registering "+kind.Name, err)
	}
	return q, nil
}

type messageIDKey struct{}

// MessageID returns the identifier of the message whose Send or Ask was given ctx, or "" under
// any other context. It is 32 hexadecimal digits, is the same on every run and after a resend,
// and is no other message's in any store. Give it to a receiver that drops repeats.
func MessageID(ctx context.Context) string {
	nonce, ok := ctx.Value(messageIDKey{}).(string)
	if !ok {
		return ""
	}
	return digest("id " + nonce) // the nonce itself would give away its idempotency keys
}

// digest must never change, since stored messages outlive a release.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// NotYet marks an error of Send as one that may pass, and gives your word that Send had no
// effect beyond the calls that were given its context. The message waits, and uses no attempt.
func NotYet(err error) error { return mark(err, false) }

// Reject is like [NotYet] for an error that will not pass. The message is set aside, and
// the text of err is stored and logged with its URLs masked.
func Reject(err error) error { return mark(err, true) }

type markedError struct {
	error
	final bool
}

func (e *markedError) Unwrap() error { return e.error }

func mark(err error, final bool) error {
	if err == nil {
		return nil
	}
	return &markedError{err, final}
}
