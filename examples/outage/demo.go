package main

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/policy"
)

const callGap = 50 * time.Millisecond

var phases = []struct {
	name string
	down bool
	time time.Duration
}{
	{"vendors are healthy", false, time.Second},
	{"vendors go down", true, 5 * time.Second},
	{"vendors are healthy again", false, 3 * time.Second},
}

// A demo is the lanes and their traffic. It can go through any number of cycles.
type demo struct {
	screen  *screen
	lanes   []*lane
	stretch int // how many times as long the phases and the open period last
	orders  int
}

func newDemo(s *screen, stretch int) (*demo, error) {
	d := &demo{screen: s, stretch: stretch}
	for _, v := range vendors {
		plain, guarded := newLane(v), newLane(v)
		d.lanes = append(d.lanes, plain, guarded)
		plain.useDefaults()
		if err := guarded.useKit(time.Duration(stretch)*demoReset, policy.WithListener(s.event)); err != nil {
			d.close()
			return nil, err
		}
	}
	return d, nil
}

// cycle runs the phases once, and leaves the count of it in each lane. Orders come
// at a fixed rate however slow the calls are, as customers do.
func (d *demo) cycle(ctx context.Context) {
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
		for range d.stretch * int(phase.time/callGap) {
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
