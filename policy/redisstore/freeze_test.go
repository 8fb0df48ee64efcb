//go:build unix

package redisstore_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy/redisstore"
)

func TestRedisIsFrozen(t *testing.T) {
	t.Parallel()
	needRedis(t)
	f, s := newFleet(t, rateRule)
	// This client would wait for ever.
	f.connect = func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: s.addr, ReadTimeout: -1}) }
	signal := func(sig syscall.Signal) func() { return func() { testkit.Must(t, s.cmd.Process.Signal(sig)) } }
	survive(t, f, signal(syscall.SIGSTOP), signal(syscall.SIGCONT), redisstore.WithTimeout(time.Second))
}
