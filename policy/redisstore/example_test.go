package redisstore_test

import (
	"fmt"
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
