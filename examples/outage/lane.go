package main

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

const (
	// The application's own retry loop, where it has no kit.
	loopTries = 3
	loopWait  = 100 * time.Millisecond // and twice as long each time

	// A vendor that is down takes downDelay to fail, and still acts on one request in actsOn.
	downDelay = 250 * time.Millisecond
	actsOn    = 5
)

// A lane is one application calling a fake vendor of its own.
type lane struct {
	vendor vendor
	server *fakevendor.Server
	kit    *transport.Transport // nil in a lane without it
	call   call
	log    *slog.Logger // for the application, the SDK and the kit alike
	counters
}

func newLane(v vendor) *lane {
	l := &lane{vendor: v, server: fakevendor.Start(v.fake)}
	l.log = slog.New(slog.NewTextHandler(&l.logLines, nil))
	return l
}

func (l *lane) useDefaults() {
	once := l.vendor.plain(l.server.Base(), l.log)
	l.call = func(ctx context.Context, order string) error {
		err := once(ctx, order)
		for retry := 0; err != nil && retry < loopTries-1; retry++ {
			time.Sleep(loopWait << retry)
			err = once(ctx, order)
		}
		return err
	}
}

func (l *lane) useKit(opts ...transport.Option) (err error) {
	l.kit, err = transport.New(l.vendor.preset(), append(opts, transport.WithBase(l.server.Base()), policy.WithLogger(l.log))...)
	if err == nil {
		l.call = l.vendor.guarded(l.kit, l.log)
	}
	return err
}

func (l *lane) setDown(down bool) {
	if !down {
		l.server.Always(fakevendor.OK)
		return
	}
	l.server.Always(func(x *fakevendor.Exchange) {
		step := fakevendor.Slow(downDelay, fakevendor.BadGateway)
		if l.whileDown.Add(1)%actsOn == 0 {
			step = fakevendor.Processed(step)
		}
		step(x)
	})
}

// handle is the application, the same in every lane.
func (l *lane) handle(ctx context.Context, order int) {
	start := time.Now()
	err := l.call(ctx, "order "+strconv.Itoa(order))
	l.noteWait(time.Since(start))
	l.calls.Add(1)
	if err == nil {
		return
	}
	l.failed.Add(1)
	if !errors.Is(err, policy.ErrOpen) { // the kit has logged that, once
		l.log.Error("call failed", "order", order, "error", err)
	}
}
