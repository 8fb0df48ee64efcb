package redis_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
	"github.com/holdfast/holdfast/presets"
)

// Seven instances that each live for one call still see five failures in a row.
func Example() {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()

	for range 7 {
		store := redisstore.New(client, redisstore.WithPrefix("shop:prod"), redisstore.WithTimeout(10*time.Second))
		guard, err := policy.NewGuard(presets.TwilioAlerts().Policy,
			policy.WithStore(store), policy.WithLogger(slog.New(slog.DiscardHandler)))
		if err != nil {
			panic(err)
		}
		_, err = policy.Do(context.Background(), guard, func(context.Context) (string, error) {
			return "", errors.New("no answer")
		})
		fmt.Println(errors.Is(err, policy.ErrOpen))
		store.Close()
	}
	// Output:
	// false
	// false
	// false
	// false
	// false
	// true
	// true
}
