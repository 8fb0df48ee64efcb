// Fleet sends calls from twenty instances to a vendor that is down, first with a
// breaker each and then with one shared through Redis, and counts the requests
// that reach the vendor.
//
//	go run ./examples/fleet                        # with a Redis in memory
//	go run ./examples/fleet -redis 127.0.0.1:6379
//
// The instances are in one process, but share only Redis.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const instances, callsEach = 20, 10

func main() {
	addr := flag.String("redis", "", "the address of a Redis server; empty runs one in memory")
	timeout := flag.Duration("timeout", time.Second, "the longest wait for Redis")
	flag.Parse()
	if err := run(os.Stdout, *addr, *timeout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, addr string, timeout time.Duration) error {
	if addr == "" {
		server, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer server.Close()
		addr = server.Addr()
	}
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer client.Close()
	// A service would start without Redis. Here that would spoil the comparison.
	if err := client.Ping(context.Background()).Err(); err != nil {
		return fmt.Errorf("no Redis at %s: %w", addr, err)
	}

	// A prefix of its own keeps this run apart from the last, whose circuit may still be open.
	prefix := redisstore.WithPrefix("holdfast-example-" + rand.Text())
	alone, shared := make([]policy.Option, instances), make([]policy.Option, instances)
	for i := range shared {
		store := redisstore.New(client, prefix, redisstore.WithTimeout(timeout))
		defer store.Close()
		shared[i] = policy.WithStore(store)
	}
	return cmp.Or(outage(out, "a breaker each", alone), outage(out, "one shared breaker", shared))
}

// outage has one instance for each option call a dead vendor, in turns.
func outage(out io.Writer, title string, options []policy.Option) error {
	var requests atomic.Int64
	vendor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer vendor.Close()

	var fleet []*transport.Transport
	for _, sharing := range options {
		t, err := transport.New(presets.TwilioAlerts(), sharing, policy.WithLogger(slog.New(slog.DiscardHandler)))
		if err != nil {
			return err
		}
		fleet = append(fleet, t)
	}
	refused := 0
	for call := range len(fleet) * callsEach {
		resp, err := fleet[call%len(fleet)].Client().PostForm(vendor.URL, nil)
		switch {
		case errors.Is(err, policy.ErrOpen):
			refused++
		case err != nil:
			return err
		default:
			_ = resp.Body.Close() // nothing was to be read
		}
	}
	_, err := fmt.Fprintf(out, "%-19s %3d requests reached the vendor, %3d calls were refused\n", title+":", requests.Load(), refused)
	return err
}
