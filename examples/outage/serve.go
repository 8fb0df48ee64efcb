package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport/dashboard"
)

// The second outage outlasts Twilio's 30 s, so its circuit opens for a minute.
// Payments have 80 s, and wait out both.
var twoOutages = []phase{
	{"vendors are healthy", false, 5 * time.Second},
	{"vendors go down for 10 s", true, 10 * time.Second},
	{"vendors are healthy again", false, 10 * time.Second},
	{"vendors go down for 45 s", true, 45 * time.Second},
	{"vendors are healthy again", false, time.Minute},
}

// serve repeats the demo until ctx ends, with the dashboard on a loopback port.
func serve(ctx context.Context, out io.Writer, port int) error {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	defer listener.Close()
	s := newScreen(out)
	d, err := newDemo(s)
	if err != nil {
		return err
	}
	defer d.close()

	var guards []*policy.Guard
	for _, l := range d.lanes {
		if l.kit != nil {
			guards = append(guards, l.kit.Guard())
		}
	}
	// The vendors are fakes, so anyone on this machine may press the buttons.
	anyone := func(*http.Request) (who string, ok bool) { return "demo", true }
	server := &http.Server{Handler: dashboard.Handler(guards, dashboard.WithControls(anyone)), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(server.Serve(listener)) }()

	s.introduce()
	for running.Err() == nil {
		s.printf("Dashboard: http://%s/ (Ctrl-C stops the demo)\n", listener.Addr())
		d.cycle(running, twoOutages)
	}
	if ctx.Err() == nil {
		return context.Cause(running)
	}
	return nil
}
