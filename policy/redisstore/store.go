package redisstore

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/fleet"
)

// A Store is one process's place in a fleet. Make one, and share it among the
// process's guards: each Store counts as one instance.
//
// It connects in the background when a guard is made. It stops polling at most five minutes
// after any guard was last used, unless a circuit is forced: it then stays, to put the setting
// back if Redis loses it. It listens for such settings until it or its client is closed, or its
// guards have been collected.
type Store struct{ handle }

// handle makes a Store a policy.Store.
type handle = fleet.Handle

// An Option configures [New].
type Option func(*config)

type config struct {
	prefix            string
	timeout, interval time.Duration
}

// WithPrefix sets the start of every key and of the channel's name. The default
// is "holdfast". Fleets with different prefixes share nothing.
func WithPrefix(prefix string) Option { return func(c *config) { c.prefix = prefix } }

// WithTimeout bounds each round trip to Redis, whatever timeouts and retries the
// client has. A slower answer counts as an outage, and ends every wait. One wait
// spans at most three round trips. The default is 100 ms, the range 1 ms to 1 min.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithInterval sets how often a guard in use stores its successes, looks for
// changes that it was not told of, and tries again in an outage. The default is
// 1 s, the range 1 ms to 1 min.
func WithInterval(d time.Duration) Option { return func(c *config) { c.interval = d } }

// New returns a Store that uses client, which may be for a single server, Sentinel
// or Cluster. If an argument is wrong, the constructor of the guard says so.
func New(client redis.UniversalClient, opts ...Option) *Store {
	c := config{prefix: "holdfast", timeout: 100 * time.Millisecond, interval: time.Second}
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	if problems := c.problems(client); len(problems) > 0 {
		return &Store{fleet.NewHandle(nil, errors.New("holdfast: invalid Redis store: "+strings.Join(problems, "; ")))}
	}
	return &Store{fleet.NewHandle(fleet.NewClient(&backend{client: client, names: names(c.prefix)}, c.timeout, c.interval), nil)}
}

func (c *config) problems(client redis.UniversalClient) (list []string) {
	if v := reflect.ValueOf(client); !v.IsValid() || (v.Kind() == reflect.Pointer && v.IsNil()) {
		list = append(list, "the client is nil")
	}
	if c.prefix == "" || strings.ContainsAny(c.prefix, "{}") {
		list = append(list, fmt.Sprintf("the prefix must not be empty or hold a brace, but is %.64q", c.prefix))
	}
	period := func(what string, d time.Duration) {
		if d < time.Millisecond || d > time.Minute {
			list = append(list, fmt.Sprintf("the %s must be from 1ms to 1m, not %v", what, d))
		}
	}
	period("timeout", c.timeout)
	period("interval", c.interval)
	return list
}

// Close sends Redis the successes and the free places that it has not yet been told of, and
// has the other instances stop counting this one. It waits no longer than the timeout, and
// ends the Store's goroutines. Its guards carry on, each by itself. The client stays open.
func (s *Store) Close() {
	if client, err := fleet.ClientOf(s); err == nil {
		client.Close()
	}
}
