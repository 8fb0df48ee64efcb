package circuit

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/trail"
)

// A Circuit is everything that a guard knows about one key. Each field guards its own state.
type Circuit struct {
	// Every call writes these. Together they take fewer cache lines for the cores to pass around.
	used     atomic.Int64 // when a call last ended, in Unix nanoseconds
	Latency  Latency
	counters counters

	Outages outage.Tracker
	Answers outage.Answers
	History trail.History
	Ledger  trail.Ledger

	guard *Guard
	key   string
	route atomic.Pointer[route] // nil unless it is a route's

	whole    namedBreaker // of all its calls
	parts    parts        // the breakers of those that fail apart from the others
	failures failures
	closings atomic.Uint64 // of any of those breakers

	credentials atomic.Bool // some of its calls are known to have one

	*gates              // the limits
	queued atomic.Int64 // its calls that are at a gate of the limits

	budget      budget
	hedgeCredit atomic.Int64
	unanswered  unanswered

	telling sync.Mutex  // keeps the events of holds in order
	tidying atomic.Bool // a timer will tidy it
	tidier  atomic.Pointer[time.Timer]
}

// A Caller says what a call is about.
type Caller interface {
	// Traits is asked only once the circuit has had a failure.
	Traits() *outage.Traits
	// Outline is Traits without the subject, which may take a whole body to find. A store needs it of each success.
	Outline() outage.Traits
	// RouteName returns the method and the path, in words that hold no secret.
	RouteName() string
}

func newCircuit(g *Guard, key string, forced Force, limits *gates, now time.Time) *Circuit {
	c := &Circuit{guard: g, key: key, gates: limits}
	c.History.Begin(now)
	c.used.Store(now.UnixNano())
	c.whole.init(c, forced)
	c.obeyFile(now)
	return c
}

// Key returns the circuit's key.
func (c *Circuit) Key() string { return c.key }

// Publish queues an event of the circuit. Call await once no lock is held.
func (c *Circuit) Publish(e Event) (await func()) {
	e.Circuit, e.Observed = c.key, c.settings(e.Time).Observe
	return c.guard.owner.Publish(e)
}

// Attempted takes the result of an attempt that Outages has numbered, or the news that it has been
// silent for too long. It opens what that proves to be down.
func (c *Circuit) Attempted(ticket *outage.Ticket, s *call.Settings, who Caller, result *call.Result) {
	if c.Outages.Quiet() && result.Fault <= call.Ours {
		return
	}
	r := new(*result) // so that the caller's can stay on its stack
	now := time.Now()
	if r.Fault > call.Ours && c.forcedClosed() {
		r.Fault = call.Ours // so that no call is held for it
	}
	e := c.ending(s, who, r)
	found := c.Outages.End(now, ticket, e)
	found.Group = c.widen(found.Group)
	if found.Proven || !found.Since.IsZero() {
		c.noteDown(now, outage.Status{Group: found.Group, Since: found.Since, Cause: r.Cause(), Throttled: !r.Fault.Failed()}, e.Traits)
	}
	if found.Proven {
		opened := c.open(now, found.Group, r.Cause())
		if opened {
			c.shareGivingUp(now, who, found, r.Cause())
		}
	}
	c.tidyLater()
}

func (c *Circuit) ending(s *call.Settings, who Caller, r *call.Result) outage.Ending {
	e := outage.Ending{Result: r, Settings: s, Traits: who.Traits(), Room: c.guard.room()}
	if r.Fault > call.Ours {
		e.Route = who.RouteName()
	}
	c.noteCredential(e.Traits)
	return e
}

// Sample looks at one of the circuit's healthy calls.
func (c *Circuit) Sample(who Caller) {
	if !c.credentials.Load() {
		c.noteCredential(new(who.Outline()))
	}
}

func (c *Circuit) noteCredential(t *outage.Traits) {
	if t.HasCredential() {
		c.credentials.Store(true)
	}
}

// NameOf describes g in words that hold no secret. It is empty for all calls.
func (c *Circuit) NameOf(g outage.Group) string { return c.widen(g).String() }

// widen returns all calls for those with no credential, if the circuit has no others.
func (c *Circuit) widen(g outage.Group) outage.Group {
	if g.Route == "" && g.Credential == outage.None && !c.credentials.Load() {
		return outage.Group{}
	}
	return g
}

// forcedClosed reports whether an operator has said that every call is to go.
func (c *Circuit) forcedClosed() bool {
	c.followRestart()
	return c.whole.LastStatus().Forced == ForcedClosed
}

// room returns how many attempts each circuit may remember, so that thousands of failing ones take
// little more memory than a few dozen.
func (g *Guard) room() int {
	const all, most, least = 16 << 10, 512, 16
	return int(min(max(all/max(g.troubled.Load(), 1), least), most))
}

// tidyLater has what the circuit remembers of failures freed once they are old.
func (c *Circuit) tidyLater() {
	arranged := c.tidying.Swap(true)
	if arranged {
		return
	}
	c.guard.troubled.Add(1)
	c.tidier.Store(time.AfterFunc(outage.Memory, func() {
		c.tidying.Store(false)
		c.guard.troubled.Add(-1)
		now := time.Now()
		outagesLeft, partsLeft := c.Outages.Tidy(now), c.tidyParts(now)
		_, ledgerLeft := c.followOutages(now)
		if outagesLeft || partsLeft || ledgerLeft {
			c.tidyLater()
		}
	}))
}

// stopTidying is for a circuit that has been evicted, which a timer would keep in memory.
func (c *Circuit) stopTidying() {
	c.tidying.Store(true)
	timer := c.tidier.Load()
	if timer == nil {
		return
	}
	stopped := timer.Stop()
	if stopped {
		c.guard.troubled.Add(-1)
	}
}

// InFlight returns how many calls are under way, those that wait included.
func (c *Circuit) InFlight() int64 {
	n := c.counters.load()
	return n.UnderWay()
}

// sent returns how many calls are under way, and not in a queue.
func (c *Circuit) sent() int {
	return max(int(c.InFlight()-c.queued.Load())-c.Outages.Waiting(), 0)
}
