package fleet

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
)

// A LimitRequest is a gate's question, on its way to the backend.
type LimitRequest struct {
	gate.Question // zero if the instance is only Leaving
	Name, Key     string
	Instance      string
	Leaving       bool // it is no longer to be counted
	Rejoining     bool // it wants to know when those that went alone are to stop
}

// A LimitReply answers a LimitRequest.
type LimitReply struct {
	gate.Answer
	Instances  int
	CountBorn  int64         // the stamp of when the backend began to count them
	RejoinIn   time.Duration // negative if that time has passed
	Unreadable bool          // the backend found a record damaged, and discarded it
}

// ShareLimit has g share the limit for key with the fleet, whenever its Config is Shared. The
// key is stored as it is. A nil Syncer does nothing.
func (s *Syncer) ShareLimit(key string, g *gate.Gate) {
	if s != nil {
		g.Share(&limitStore{s, key})
	}
}

// limitStore implements gate.Store. A gate calls Go and Fleet under its lock.
type limitStore struct {
	*Syncer
	key string
}

func (s *limitStore) Go(f func()) {
	c := s.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		go f()
		return
	}
	c.asking.Go(f)
}

func (s *limitStore) Fleet() gate.Fleet {
	now := time.Now()
	instances, rejoining := s.census.read(now)
	closed, degraded := s.client.ctx.Err() != nil, s.degraded.Load()
	due := degraded && !closed && s.census.retryDue(now)
	if due {
		s.keepTrying(now)
		s.wakeUp()
	}
	return gate.Fleet{Instances: instances, Reachable: !closed && !degraded, Closed: closed, Rejoining: rejoining}
}

func (s *limitStore) Ask(q *gate.Question) *gate.Answer {
	req := &LimitRequest{Question: *q, Name: s.guard.Name(), Key: s.key, Instance: s.client.instance, Leaving: s.client.closed.Load()}
	_, req.Rejoining = s.census.read(time.Now())
	t := startTrip(s.client, req, s.client.backend.Take)
	late := !t.inTime()
	if late {
		s.noteTrouble(errSlow)
		return nil
	}
	reply, err := t.result()
	if err != nil {
		s.noteTrouble(err)
		return nil
	}
	s.census.update(time.Now(), req, reply)
	if reply.Unreadable {
		s.guard.Report(Event{Kind: StoreUnreadable, Cause: "the state of a shared limit"})
	}
	return &reply.Answer
}

// noteTrouble stops the questions at once, and has the goroutine report err and test the store.
func (s *Syncer) noteTrouble(err error) {
	if !s.usable() {
		return
	}
	if !errors.Is(err, ErrBackendClosed) {
		s.trouble.Store(&err)
	}
	s.mu.Lock()
	s.setDegraded(true)
	s.mu.Unlock()
	s.keepTrying(time.Now())
	s.wakeUp()
}

// leave has the others stop counting this instance, as the Client closes.
func (s *Syncer) leave() {
	if s.census.counted() && !s.degraded.Load() {
		req := &LimitRequest{Name: s.guard.Name(), Instance: s.client.instance, Leaving: true}
		_, _ = s.client.backend.Take(s.client.ctx, req) // if it fails, the count expires
	}
}
