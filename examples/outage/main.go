// Outage is the demo. The real Twilio and Stripe SDKs call fake vendors on
// loopback, which go healthy, down and healthy again. Two copies of one
// application get the same traffic at once, one with holdfast and one without.
//
//	go run ./examples/outage
//
// With -serve it repeats a short outage and a long one, and shows the dashboard on loopback.
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"os"
)

func main() {
	serving := flag.Bool("serve", false, "keep running, with the dashboard on loopback")
	port := flag.Int("port", 0, "the dashboard's port; 0 is any free one")
	flag.Parse()
	var err error
	if *serving {
		err = serve(context.Background(), os.Stdout, *port)
	} else {
		err = run(context.Background(), os.Stdout)
	}
	if err != nil {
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

	s.introduce()
	d.cycle(ctx, shortOutage)
	s.compare(d.lanes)
	return s.err
}
