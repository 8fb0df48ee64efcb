package redisstore_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A service is a fleet of HTTP clients, and their vendor.
type service struct {
	*fleet
	config   transport.Config
	vendor   atomic.Pointer[holdfasttest.Behavior]
	requests atomic.Int64
	opened   atomic.Int64
}

func newService(t *testing.T, cfg transport.Config) *service {
	f, _ := newFleet(t, rateRule)
	s := &service{fleet: f, config: cfg}
	s.answer(holdfasttest.Status(http.StatusOK))
	return s
}

func (s *service) answer(vendor holdfasttest.Behavior) { s.vendor.Store(&vendor) }

type caller struct {
	*transport.Transport
	tap *tap
}

func (s *service) start() caller {
	base := testkit.Func(func(req *http.Request) (*http.Response, error) {
		s.requests.Add(1)
		return s.vendor.Load().RoundTrip(req)
	})
	in := s.join()
	return caller{rig.Transport(s.t, s.config, transport.WithBase(base), policy.WithStore(in.store), policy.WithListener(func(e policy.Event) {
		if e.Kind == policy.Opened {
			s.opened.Add(1)
		}
	})), &in.tap}
}

// startWarm returns instances that have each had a success.
func (s *service) startWarm(n int) (all []caller) {
	for i := range n {
		all = append(all, s.start())
		testkit.Must(s.t, all[i].call("GET /v1/messages"))
	}
	return all
}

// call sends a request such as "GET /path tenant", and returns an error unless it gets a 200.
func (c caller) call(request string) error {
	words := append(strings.Fields(request), "")
	status, _, err := testkit.Fetch(policy.ContextWithTenant(context.Background(), words[2]), c.Client(), words[0], "http://127.0.0.1"+words[1], "")
	if err == nil && status != http.StatusOK {
		return &transport.StatusError{StatusCode: status}
	}
	return err
}

// traffic has each instance begin the requests in turn, five a second, until stop says so.
// It returns how many of each failed.
func traffic(all []caller, stop func() bool, requests ...string) map[string]int {
	var mu sync.Mutex
	var calls sync.WaitGroup
	lost := map[string]int{}
	for i := 0; !stop(); i++ {
		request := requests[(i+i/len(all))%len(requests)]
		calls.Go(func() {
			if all[i%len(all)].call(request) != nil {
				mu.Lock()
				defer mu.Unlock()
				lost[request]++
			}
		})
		time.Sleep(200 * time.Millisecond / time.Duration(len(all)))
	}
	calls.Wait()
	return lost
}

func after(d time.Duration) func() bool {
	end := time.Now().Add(d)
	return func() bool { return time.Now().After(end) }
}

func TestAFleetRidesOutAnOutage(t *testing.T) {
	t.Parallel()
	const read, write, outage = "GET /v1/messages", "POST /v1/messages", 10 * time.Second
	var cases sync.WaitGroup
	for name, requests := range map[string][]string{"warm": {write, read}, "new": {write, read}, "warm, only writes": {write}} {
		s := newService(t, presets.Twilio())
		all := s.startWarm(fleetSize)
		if name == "new" {
			all[0].Guard().Release()
		}
		cases.Go(func() {
			s.answer(holdfasttest.Status(http.StatusServiceUnavailable))
			time.AfterFunc(outage, func() { s.answer(holdfasttest.Status(http.StatusOK)) })
			lost := traffic(all, after(outage+time.Second), requests...)
			t.Logf("%s: lost %v, %d requests", name, lost, s.requests.Load())
			if lost[read] > 0 || s.opened.Load() > 0 {
				t.Errorf("%s: lost %d reads, and opened %d times", name, lost[read], s.opened.Load())
			}
		})
	}
	cases.Wait()
}

func TestAnInstanceThatIsSlowToAnswerKeepsItsWaitingCalls(t *testing.T) {
	t.Parallel()
	s := newService(t, presets.Twilio())
	s.answer(holdfasttest.Status(http.StatusServiceUnavailable))
	slow, writers := s.start(), []caller{s.start(), s.start()}
	read := make(chan error)
	go func() { read <- slow.call("GET /v1/messages") }()
	testkit.Await(t, "a retry", func() bool { return s.requests.Load() > 1 })
	for i := range 5 {
		slow.tap.delay.Store(int64(200 * time.Millisecond))
		_ = writers[i%2].call("POST /v1/messages")
	}
	s.answer(holdfasttest.Status(http.StatusOK))
	testkit.Must(t, <-read)
	testkit.Equal(t, "openings", s.opened.Load(), 0)
}

func TestAnOutageThatOutlastsHoldOpensTheFleet(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusInternalServerError} {
		cfg := presets.Twilio()
		cfg.Retry.Hold = 2 * time.Second
		s := newService(t, cfg)
		all := s.startWarm(6)
		idle := all[0]
		s.answer(holdfasttest.Status(status))
		late := after(20 * time.Second)
		traffic(all[1:], func() bool { return idle.Stats().State == policy.Open || late() }, "GET /v1/messages")
		for _, c := range []caller{idle, s.start()} {
			testkit.Equal(t, http.StatusText(status)+": refused", errors.Is(c.call("GET /v1/messages"), policy.ErrOpen), true)
		}
	}
}

func TestTwoInstancesThatGiveUpDoNotOpenAHealthyFleet(t *testing.T) {
	t.Parallel()
	cfg := presets.Twilio()
	cfg.Retry.Hold = 3 * time.Second
	healthy := newService(t, cfg)
	broken := &service{fleet: healthy.fleet, config: cfg}
	broken.answer(holdfasttest.Status(http.StatusServiceUnavailable))
	good, bad := healthy.startWarm(3), []caller{broken.start(), broken.start()}
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		traffic(bad, after(cfg.Retry.Hold+time.Second), "GET /v1/messages")
	}()
	testkit.Equal(t, "lost by the healthy", traffic(good, done.Load, "GET /v1/messages")["GET /v1/messages"], 0)
	testkit.Equal(t, "openings of the healthy", healthy.opened.Load(), 0)
	testkit.Equal(t, "state of the broken", bad[0].Stats().State, policy.Open)
}

func TestOneCallInstancesStopAtFiveFailures(t *testing.T) {
	for _, cfg := range []transport.Config{presets.Twilio(), presets.TwilioAlerts()} {
		s := newService(t, cfg)
		s.answer(holdfasttest.Status(http.StatusInternalServerError))
		for range 12 {
			testkit.Equal(t, "failed", s.start().call("POST /v1/messages") != nil, true)
		}
		testkit.Equal(t, cfg.Name+": requests", s.requests.Load(), 5)
	}
}
