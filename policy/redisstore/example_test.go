package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func Example() {
	addr := os.Getenv("REDIS_ADDR")

	client := redis.NewClient(&redis.Options{Addr: addr})
	defer client.Close()
	store := redisstore.New(client)
	defer store.Close()

	twilio, err := transport.New(presets.TwilioAlerts(), policy.WithStore(store))
	if err != nil {
		panic(err)
	}
	fmt.Println(twilio.Stats().State)
}

// No call fails because Redis is out of reach.
func Example_redisIsDown() {
	client := redis.NewClient(&redis.Options{Dialer: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("no route to Redis")
	}})
	defer client.Close()
	store := redisstore.New(client)
	defer store.Close()

	g, err := policy.NewGuard(presets.Default("inventory").Policy, policy.WithStore(store))
	if err != nil {
		panic(err)
	}
	stock, err := policy.Do(context.Background(), g, func(context.Context) (int, error) { return 42, nil })
	fmt.Println(stock, err, g.Stats().Sharing)
	// Output: 42 <nil> degraded
}
