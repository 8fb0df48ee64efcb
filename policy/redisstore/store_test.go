package redisstore_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
)

func TestBadArguments(t *testing.T) {
	client := startServer(t).client
	for _, c := range []struct {
		store policy.Store
		want  string
	}{
		{nil, "nil store"},
		{(*redisstore.Store)(nil), "did not come from redisstore.New"},
		{&redisstore.Store{}, "did not come from redisstore.New"},
		{redisstore.New(nil, nil), "the client is nil"},
		{redisstore.New((*redis.Client)(nil)), "the client is nil"},
		{redisstore.New(client, redisstore.WithPrefix("")), "the prefix"},
		{redisstore.New(client, redisstore.WithPrefix("{app}")), "the prefix"},
		{redisstore.New(client, redisstore.WithTimeout(100)), "the timeout must be from 1ms to 1m, not 100ns"},
		{redisstore.New(client, redisstore.WithInterval(-time.Second)), "the interval"},
	} {
		if _, err := policy.NewGuard(vendor(rateRule), policy.WithStore(c.store)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		if store, ok := c.store.(*redisstore.Store); ok {
			store.Close()
		}
	}
}

func TestGoroutinesEnd(t *testing.T) {
	ours := regexp.MustCompile(`/internal/fleet\.|/redisstore\.`)
	running := func() bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(testkit.Goroutines())), ours.MatchString)
	}
	for name, end := range map[string]func(*instance){
		"store closed":  func(in *instance) { in.store.Close(); in.store.Close() },
		"client closed": func(in *instance) { in.client.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			f, s := newFleet(t, rateRule)
			in := f.warm(s, 1, brisk)[0]
			in.play("ss")
			testkit.Equal(t, "goroutines running before", running(), true)
			end(in)
			testkit.Await(t, "the goroutines end", func() bool { return !running() })
			testkit.Equal(t, "log", in.log.String(), "")
			testkit.Equal(t, "admitted afterwards", in.play("ffffff"), 3)
		})
	}
}
