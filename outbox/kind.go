package outbox

import (
	"cmp"
	"context"
	"encoding"
	"encoding/json"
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
	// return an error when unsure. If Ask is nil, such a message is set aside.
	Ask func(ctx context.Context, args T, since time.Time) (tookEffect bool, err error)
	// AskAfter gives the vendor time to list a message before Ask runs. Zero means a minute.
	AskAfter time.Duration
	// Attempts is how many setbacks a message may have: crashes, errors of Ask, sends that Ask
	// found had no effect, and requests that could not be made. Waiting for the vendor does not
	// count. Zero means 25.
	Attempts int
	// Workers is how many messages of this kind one process sends at once. Zero means 16.
	Workers int
}

var kindName = regexp.MustCompile(`^[a-z0-9]+([_-][a-z0-9]+)*$`)

// Register adds a kind of message to b, with workers of its own.
func Register[T any](b *Box, kind Kind[T]) (*Queue[T], error) {
	kind.AskAfter, kind.Attempts, kind.Workers = cmp.Or(kind.AskAfter, time.Minute), cmp.Or(kind.Attempts, 25), cmp.Or(kind.Workers, 16)
	err := errors.Join(checkDuration("Kind.AskAfter", kind.AskAfter, 24*time.Hour), checkStorable(reflect.TypeFor[T](), map[reflect.Type]bool{}))
	switch {
	case err != nil:
		return nil, err
	case b == nil || kind.Send == nil:
		return nil, errors.New("outbox: Register needs a Box and a Kind.Send, and one is nil")
	case len(kind.Name) > 50 || !kindName.MatchString(kind.Name):
		return nil, fmt.Errorf("outbox: Kind.Name %q must be up to 50 lower-case letters and digits, with single hyphens or underscores between", kind.Name)
	case kind.Attempts < 1 || kind.Attempts > 10_000 || kind.Workers < 1 || kind.Workers > river.QueueNumWorkersMax:
		return nil, errors.New("outbox: Kind.Attempts and Kind.Workers must be from 1 to 10,000")
	}
	q := &Queue[T]{box: b, kind: kind, name: queuePrefix + kind.Name}
	q.habits.store, q.habits.queue, q.habits.log = b.store, q.name, b.cfg.Logger
	if _, taken := b.queues.LoadOrStore(kind.Name, q); taken {
		return nil, fmt.Errorf("outbox: the kind %q is already registered", kind.Name)
	}
	poll := min(max(b.cfg.Backoff, 10*fetchCooldown), time.Second) // River finds a message whose short wait is over by polling
	if err := b.store.Queues().Add(q.name, river.QueueConfig{MaxWorkers: kind.Workers, FetchCooldown: fetchCooldown, FetchPollInterval: poll}); err != nil {
		b.queues.Delete(kind.Name)
		return nil, b.explain("registering "+kind.Name, err)
	}
	return q, nil
}

// checkStorable refuses a type of which JSON would silently drop a part.
func checkStorable(t reflect.Type, seen map[reflect.Type]bool) error {
	p := reflect.PointerTo(t)
	if seen[t] || p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return nil
	}
	switch seen[t] = true; t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkStorable(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get("json") == "-" || field.Name == "_" {
				continue
			}
			if !field.IsExported() && !field.Anonymous {
				return fmt.Errorf("outbox: the field %s of %v would not be stored: export it, or tag it `json:\"-\"`", field.Name, t)
			}
			if err := checkStorable(field.Type, seen); err != nil {
				return err
			}
		}
	}
	return nil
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
