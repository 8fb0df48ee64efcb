// Outage is the demo. The real Twilio and Stripe SDKs call fake vendors on
// loopback, which go healthy, down and healthy again. Two copies of one
// application get the same traffic at once, one with holdfast and one without.
//
//	go run ./examples/outage
package main

import (
	"context"
	"io"
	"log"
	"os"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	s := newScreen(out)
	d, err := newDemo(s)
	if err != nil {
		return err
	}
	defer d.close()

	s.introduce(d.lanes)
	d.cycle(ctx)
	s.compare(d.lanes)
	return s.err
}
