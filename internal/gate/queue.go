package gate

import (
	"container/list"
	"context"
	"math"
	"time"
)

// wait queues r. It releases the lock only while it sleeps.
func (g *Gate) wait(ctx context.Context, r Request) (Permit, error) {
	woken := make(chan struct{}, 1)
	place := g.queue.PushBack(woken)
	if r.Ahead {
		g.queue.MoveToFront(place)
	}
	defer func() {
		g.queue.Remove(place)
		g.wakeHead()
	}()
	timer := time.NewTimer(math.MaxInt64)
	defer timer.Stop()
	for flushes := g.flushes; ; {
		now, alarm := time.Now(), r.GiveUp
		if err := ctx.Err(); err != nil {
			return Permit{}, err
		}
		if r.Flushable && g.flushes != flushes {
			return Permit{}, Flushed
		}
		if g.queue.Front() == place {
			if r.ConfigAt != nil {
				g.configure(now, r.ConfigAt(now))
				alarm = sooner(alarm, now.Truncate(time.Minute).Add(time.Minute))
			}
			permit, retryAt, ok := g.admit(now)
			if ok {
				return permit, nil
			}
			alarm = sooner(alarm, retryAt)
		}
		if !r.GiveUp.IsZero() && (!now.Before(r.GiveUp) || g.pause.until.After(r.GiveUp)) {
			return Permit{}, NoTime
		}
		if !alarm.IsZero() {
			timer.Reset(alarm.Sub(now))
		}
		g.mu.Unlock()
		select {
		case <-woken:
		case <-timer.C:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
}

// sooner returns the earlier of two times, of which zero is never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func (g *Gate) wakeHead() {
	if head := g.queue.Front(); head != nil {
		wake(head)
	}
}

func wake(place *list.Element) {
	waiter, _ := place.Value.(chan struct{})
	select {
	case waiter <- struct{}{}:
	default:
	}
}

// Flush turns away the Flushable attempts that are waiting.
func (g *Gate) Flush() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.flushes++
	for place := g.queue.Front(); place != nil; place = place.Next() {
		wake(place)
	}
}
