package outage

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
)

const hold = 30 * time.Second

var (
	settings = call.Settings{Retry: call.Retry{Hold: hold}, Breaker: breaker.Rule{FailureRate: 0.5, MinCalls: 5}}

	served      = call.Result{Status: 200, Took: 100 * time.Millisecond}
	unavailable = call.Result{Status: 503, Fault: call.Unavailable, Outage: true}
	unreachable = call.Result{Reason: "no connection", Fault: call.Unreachable, Outage: true, NoEffect: true}
	revoked     = call.Result{Status: 401, Fault: call.Account}
)

func throttled(after time.Duration) call.Result {
	return call.Result{Status: 429, Fault: call.Throttled, Outage: true, NoEffect: true, After: after}
}

// A bench is a Tracker with a clock that the test moves. Requests are written as
// "METHOD /path", and may go on with a tenant and a subject.
type bench struct {
	Tracker
	t     *testing.T
	now   time.Time
	calls uint64
}

type attempt struct {
	Waiter
	request string
}

func newBench(t *testing.T) *bench { return &bench{t: t, now: time.Unix(1e9, 0)} }

func traitsOf(request string) *Traits {
	words := append(strings.Fields(request), "", "")
	r := Request{Method: words[0], Path: words[1], Subject: words[3]}
	if words[2] != "" {
		r.Credential = Conceal(Hash(0, words[2]))
	}
	return new(r.Traits())
}

// arrive returns the first attempt of a call that allows so long, once it has been told what to do.
func (b *bench) arrive(request string, allowed time.Duration) *attempt {
	b.calls++
	a := &attempt{request: request, Waiter: Waiter{
		Ticket: &Ticket{Call: b.calls}, Traits: traitsOf(request), Safe: strings.HasPrefix(request, "GET"), Room: 1000,
		Began: b.now, Deadline: b.now.Add(allowed), LastStart: b.now.Add(allowed), GiveUp: b.now.Add(hold), Woken: make(chan struct{}, 1),
	}}
	b.poll(a)
	return a
}

func (b *bench) poll(a *attempt) Answer {
	answer, _, _ := b.Poll(b.now, &a.Waiter)
	return answer
}

func (b *bench) end(a *attempt, r call.Result) Finding {
	route := strings.Join(strings.Fields(a.request)[:2], " ")
	return b.End(b.now, a.Ticket, Ending{Result: &r, Settings: &settings, Traits: a.Traits, Route: route, Room: 512})
}

// start numbers an attempt, whatever is held.
func (b *bench) start(request string) *attempt {
	b.calls++
	a := &attempt{request: request, Waiter: Waiter{Ticket: &Ticket{Call: b.calls}, Traits: traitsOf(request)}}
	b.Start(b.now, a.Ticket, a.Traits)
	return a
}

// send makes the requests one after another, and returns what the last one showed.
func (b *bench) send(r call.Result, requests ...string) (last Finding) {
	for _, request := range requests {
		a := b.start(request)
		b.now = b.now.Add(10 * time.Millisecond)
		last = b.end(a, r)
	}
	return last
}

func (b *bench) held(request string) bool { return b.Status(b.now, traitsOf(request)).Down() }

// going polls them all, and returns those that may go.
func (b *bench) going(all []*attempt) (going, rest []*attempt) {
	for _, a := range all {
		if b.poll(a) == Go {
			going = append(going, a)
		} else {
			rest = append(rest, a)
		}
	}
	return going, rest
}

// nextProbe moves time on until one of the waiters goes.
func (b *bench) nextProbe(waiting []*attempt) (probe *attempt, rest []*attempt) {
	b.t.Helper()
	for range 1000 {
		going, rest := b.going(waiting)
		if len(going) > 1 {
			b.t.Fatalf("%d probes went together", len(going))
		}
		if len(going) == 1 {
			return going[0], rest
		}
		b.now = b.now.Add(50 * time.Millisecond)
	}
	b.t.Fatal("no probe went")
	return nil, nil
}

// numbered returns n requests, with a number in place of each # in pattern.
func numbered(n int, pattern string) (requests []string) {
	for i := range n {
		requests = append(requests, strings.ReplaceAll(pattern, "#", fmt.Sprint(i)))
	}
	return requests
}

func TestAHoldCoversWhatTheFailuresHaveInCommon(t *testing.T) {
	for title, test := range map[string]struct {
		result       call.Result
		failures     string
		held, spared []string
	}{
		"one URL":       {unavailable, "GET /items/7", []string{"GET /items/7"}, []string{"GET /items/8", "PUT /items/7"}},
		"one route":     {unavailable, "GET /users/#/avatar", []string{"GET /users/ann/avatar"}, []string{"GET /users/1/notes"}},
		"one tenant":    {unavailable, "GET /# acme", []string{"GET /other acme"}, []string{"GET /1 globex"}},
		"one subject":   {unavailable, "POST /chat key# large", []string{"POST /chat key large"}, []string{"POST /chat key1 small"}},
		"no connection": {unreachable, "GET /items/7 acme", []string{"POST /other globex"}, nil},
	} {
		b := newBench(t)
		b.send(test.result, numbered(4, test.failures)...)
		for _, request := range test.held {
			if !b.held(request) {
				t.Errorf("%s: %s is not held", title, request)
			}
		}
		for _, request := range test.spared {
			if b.held(request) {
				t.Errorf("%s: %s is held", title, request)
			}
		}
	}
}

func TestANameShowsTooLittleOfASubjectToSingleItOut(t *testing.T) {
	found := newBench(t).send(unavailable, numbered(4, "POST /messages acme +15550001111")...)
	if want := "POST /messages, subject " + Fingerprint("+15550001111")[:3] + ", credential " + Fingerprint("acme"); found.String() != want {
		t.Errorf("the name is %q, want %q", found, want)
	}
}

func TestALaterSuccessKeepsAHoldNarrow(t *testing.T) {
	b := newBench(t)
	b.send(unavailable, "GET /items/1")
	b.send(served, "GET /items/2")
	b.send(unavailable, numbered(4, "GET /items/3")...)
	if !b.held("GET /items/3") || b.held("GET /items/4") {
		t.Errorf("the outages are %+v", b.All(b.now))
	}
}

func TestARunIsCountedInTheOrderOfStarting(t *testing.T) {
	b := newBench(t)
	b.send(unavailable, "GET /other")
	var attempts []*attempt
	for _, request := range numbered(20, "GET /items/#") {
		attempts = append(attempts, b.start(request))
	}
	for i := 0; i < len(attempts); i += 2 { // the failures come back first
		b.end(attempts[i], unavailable)
	}
	if all := b.All(b.now); len(all) > 0 {
		t.Errorf("ten failures with calls under way between them are taken for %+v", all)
	}
}

func TestARunMustBeLongerWhereFailuresAreCommon(t *testing.T) {
	runNeeded := func(oneIn int) (length int) {
		b := newBench(t)
		for i, request := range numbered(120, "GET /items/#") {
			if oneIn > 0 && i%oneIn == 0 {
				b.send(unavailable, request)
			} else {
				b.send(served, request)
			}
		}
		for ; !b.held("GET /items/new"); length++ {
			b.send(unavailable, fmt.Sprint("GET /items/x", length))
		}
		return length
	}
	if never, tenth, half := runNeeded(0), runNeeded(10), runNeeded(2); never != 4 || tenth != 5 || half != 17 {
		t.Errorf("the runs are %d, %d and %d", never, tenth, half)
	}
}

func TestOneCallAloneShowsNoOutage(t *testing.T) {
	b := newBench(t)
	for range 10 {
		b.calls = 0
		b.send(unavailable, "GET /items/1")
	}
	if b.held("GET /items/1") {
		t.Error("it is held")
	}
}

func TestRefusalsOfACredentialAreNotHeldButOpenIt(t *testing.T) {
	b := newBench(t)
	if found := b.send(revoked, numbered(4, "GET /# acme")...); found.Proven {
		t.Error("four refusals open it")
	}
	found := b.send(revoked, "GET /items acme")
	if !found.Proven || !found.Covers(traitsOf("POST /other acme")) || found.Covers(traitsOf("GET /items globex")) || b.held("GET /items acme") {
		t.Errorf("the finding is %+v", found)
	}
}

func TestAHoldOpensOnlyOnProof(t *testing.T) {
	for title, test := range map[string]struct {
		result  call.Result
		waiting int
		opens   bool
	}{
		"with calls waiting": {unavailable, 4, true},
		"with too few":       {unavailable, 3, false},
		"under a throttle":   {throttled(0), 20, false},
	} {
		b := newBench(t)
		began := b.now
		b.send(test.result, numbered(4, "GET /items/#")...)
		opened := time.Duration(0)
		for opened == 0 && b.now.Sub(began) < 2*hold {
			var waiting []*attempt
			for _, request := range numbered(test.waiting+1, "GET /items/#") {
				waiting = append(waiting, b.arrive(request, time.Hour))
			}
			probe, rest := b.nextProbe(waiting)
			if b.end(probe, test.result).Proven {
				opened = b.now.Sub(began)
			}
			for _, a := range rest {
				b.Leave(b.now, &a.Waiter)
			}
		}
		if test.opens != (opened > 0) || (test.opens && (opened < hold || opened > hold+maxProbeGap+time.Second)) {
			t.Errorf("%s: it opened after %v", title, opened)
		}
	}
}

func TestAnOutageIsNoOlderThanASlowSuccess(t *testing.T) {
	b := newBench(t)
	b.send(unavailable, numbered(4, "GET /items/#")...)
	slow, rest := b.nextProbe([]*attempt{b.arrive("GET /items/slow", hold), b.arrive("GET /items/next", hold)})
	began := b.now
	b.now = b.now.Add(2 * time.Second) // by when it is trusted, and calls resume
	b.going(rest)
	b.send(served, numbered(600, "GET /other/#")...) // so many that the first failures leave the log
	b.Leave(b.now, &rest[0].Waiter)
	b.send(unavailable, numbered(4, "GET /items/again#")...)
	b.end(slow, served)
	if down := b.Status(b.now, slow.Traits); !down.Down() || down.Since.Before(began) {
		t.Errorf("the outage is said to have begun %v before a success did", began.Sub(down.Since))
	}
}

func TestOldFailuresAreForgotten(t *testing.T) {
	b := newBench(t)
	b.send(unavailable, numbered(4, "GET /items/#")...)
	b.now = b.now.Add(evidenceLife + time.Second)
	if b.held("GET /items/1") {
		t.Error("it is still held")
	}
	b.now = b.now.Add(Memory)
	if b.Tidy(b.now) || !b.Quiet() || b.log != nil {
		t.Error("the tracker keeps something")
	}
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	b := newBench(t)
	for i := range 3000 {
		b.send(unavailable, numbered(4, fmt.Sprint("GET /", i, "/# tenant", i))...)
		b.now = b.now.Add(-40 * time.Millisecond) // so that none grows old
		b.send(served, "GET /health")
	}
	if len(b.log) > 512 || b.outages.Len() > 1024 {
		t.Errorf("%d attempts and %d outages are kept", len(b.log), b.outages.Len())
	}
}

func TestOneLateFailureDoesNotBringBackAnOutageThatHasExpired(t *testing.T) {
	b := newBench(t)
	b.send(unavailable, "GET /a", "GET /a", "GET /a", "GET /a")
	late := b.start("GET /a")
	b.now = b.now.Add(2 * evidenceLife)
	b.end(late, unavailable)
	if b.held("GET /a") {
		t.Error("calls are held")
	}
}
