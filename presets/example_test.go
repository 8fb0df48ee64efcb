package presets_test

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A preset is plain data, to change before use.
func Example() {
	cfg := presets.Twilio()
	cfg.Timeout.Total = 10 * time.Second
	t, err := transport.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	inForce := t.Guard().Policy()
	fmt.Println(inForce.Name, inForce.Timeout.Total, inForce.Retry.Attempts)
	// Output: Twilio 10s 16
}

func ExampleCheckStripeEnv() {
	os.Setenv("STRIPE_SECRET_KEY", "pk_test_example") // the wrong one of the two keys
	defer os.Unsetenv("STRIPE_SECRET_KEY")

	fmt.Println(presets.CheckStripeEnv())
	// Output: holdfast: STRIPE_SECRET_KEY is of the wrong kind: it looks like a publishable key
}
