package main

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/policy"
)

const callGap = 50 * time.Millisecond

// A phase is a stretch of time for which the vendors are healthy, or down.
type phase struct {
	name string
	down bool
	time time.Duration
}

var shortOutage = []phase{
	{"vendors are healthy", false, time.Second},
	{"vendors go down", true, 5 * time.Second},
	{"vendors are healthy again", false, 2 * time.Second},
}

// A demo is the lanes and their traffic. It can go through any number of cycles.
type demo struct {
	screen *screen
	lanes  []*lane
	orders int
}

func newDemo(s *screen) (*demo, error) {
	d := &demo{screen: s}
	for _, v := range vendors {
		plain, guarded := newLane(v), newLane(v)
		d.lanes = append(d.lanes, plain, guarded)
		plain.useDefaults()
		if err := guarded.useKit(policy.WithListener(s.event)); err != nil {
			d.close()
			return nil, err
		}
	}
	return d, nil
}

// cycle runs the phases once, and leaves the count of it in each lane. Orders come
// at a fixed rate however slow the calls are, as customers do.
func (d *demo) cycle(ctx context.Context, phases []phase) {
	for _, l := range d.lanes {
		l.reset()
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	tick := time.NewTicker(callGap)
	defer tick.Stop()
	for _, phase := range phases {
		d.screen.note(phase.name)
		for _, l := range d.lanes {
			l.setDown(phase.down)
		}
		for range phase.time / callGap {
			d.orders++
			order := d.orders
			for _, l := range d.lanes {
				calls.Go(func() { l.handle(ctx, order) })
			}
			select {
			case <-tick.C:
			case <-ctx.Done():
				return
			}
		}
	}
}

func (d *demo) close() {
	for _, l := range d.lanes {
		l.server.Close()
	}
}
