package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
)

const circuitKey = "holdfast:v1:{vendor}:circuit:"

var (
	rateRule  = policy.Breaker{FailureRate: 0.5, MinCalls: 5, Consecutive: 20, Window: 5 * time.Minute, Reset: time.Minute}
	alertRule = policy.Breaker{Alert: true, Consecutive: 5, Window: 5 * time.Minute}

	ageField = regexp.MustCompile(`"success_age":\d+`)

	errVendor = errors.New("vendor is down")
	// Scripts are strings of these: success, failure, neither, and an answer that is no 2xx.
	results = map[rune]error{'s': nil, 'f': errVendor, 'n': policy.Throttled(errVendor, 0), 'x': policy.Expected(errVendor)}

	// A busy machine must not look like an outage.
	patient = redisstore.WithTimeout(20 * time.Second)
	brisk   = redisstore.WithInterval(10 * time.Millisecond)
	noPolls = redisstore.WithInterval(time.Minute)
)

func vendor(rule policy.Breaker) policy.Policy {
	return policy.Policy{Name: "vendor", Timeout: policy.Timeout{Total: 30 * time.Second}, Breaker: rule}
}

// clock changes the time that the script sees.
type clock struct {
	ahead   atomic.Int64 // microseconds
	stopped atomic.Pointer[string]
}

// elapse moves Redis's clock, and no instance's.
func (c *clock) elapse(d time.Duration) { c.ahead.Add(d.Microseconds()) }

// tap sits between a store and its client.
type tap struct {
	*clock
	scripts    atomic.Int64 // that have been answered
	successAge atomic.Int64 // if set, how long each success seems to have been held
	twice      atomic.Bool  // send each script twice, as after a lost reply
	delay      atomic.Int64 // how long the next script is held up on its way
	severed    atomic.Bool  // fail each script, as in an outage
}

func (*tap) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*tap) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (p *tap) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if !strings.HasPrefix(cmd.Name(), "eval") {
			return next(ctx, cmd)
		}
		if p.severed.Load() {
			return io.EOF
		}
		time.Sleep(time.Duration(p.delay.Swap(0)))
		args := cmd.Args()
		if at := p.stopped.Load(); at != nil {
			setClock(args, *at+" -- ")
		} else if ahead := p.ahead.Load(); ahead != 0 {
			setClock(args, fmt.Sprint(ahead, " + "))
		}
		if age := time.Duration(p.successAge.Load()); age != 0 {
			request := &args[len(args)-1]
			*request = ageField.ReplaceAll((*request).([]byte), fmt.Append(nil, `"success_age":`, age.Microseconds()))
		}
		err := next(ctx, cmd)
		if err == nil && p.twice.Load() {
			err = next(ctx, cmd)
		}
		if err == nil {
			p.scripts.Add(1)
		}
		return err
	}
}

// shiftedHashes spares a large fleet from sending a whole script with each request.
var shiftedHashes sync.Map

// setClock changes the script of an EVAL or an EVALSHA, so that its time begins with prefix.
func setClock(args []any, prefix string) {
	const now = "local now = "
	shift := func(source string) string { return strings.Replace(source, now, now+prefix, 1) }
	script, _ := args[1].(string)
	if args[0] == "eval" {
		args[1] = shift(script)
		return
	}
	hash, known := shiftedHashes.Load(script + prefix)
	if !known {
		hash = redis.NewScript(shift(redisstore.Sources[script])).Hash()
		shiftedHashes.Store(script+prefix, hash)
	}
	args[1] = hash
}

// A fleet makes instances that share a Redis.
type fleet struct {
	t       testing.TB
	policy  policy.Policy
	connect func() redis.UniversalClient
	clock
}

func (s *server) connect() redis.UniversalClient {
	return redis.NewClient(&redis.Options{Addr: s.addr})
}

func newFleet(t testing.TB, rule policy.Breaker) (*fleet, *server) {
	s := startServer(t)
	return &fleet{t: t, policy: vendor(rule), connect: s.connect}, s
}

type instance struct {
	*policy.Guard
	t      testing.TB
	store  *redisstore.Store
	client redis.UniversalClient
	tap    tap
	log    testkit.Log
}

func (f *fleet) join(opts ...redisstore.Option) *instance {
	in := &instance{t: f.t, client: f.connect()}
	in.tap.clock = &f.clock
	in.client.AddHook(&in.tap)
	in.store = redisstore.New(in.client, append([]redisstore.Option{patient}, opts...)...)
	in.Guard = in.guard(f.policy)
	f.t.Cleanup(in.exit)
	return in
}

func (in *instance) guard(p policy.Policy, opts ...policy.Option) *policy.Guard {
	return rig.Guard(in.t, p, append(opts, policy.WithStore(in.store), policy.WithLogger(in.log.Logger()))...)
}

// exit leaves no chance to store anything more.
func (in *instance) exit() {
	in.client.Close()
	in.store.Close()
}

// oneCallEach plays a script with a new instance for each call.
func (f *fleet) oneCallEach(script string) (admitted int) { return f.oneCallEachAs("", script) }

func (f *fleet) oneCallEachAs(tenant, script string) (admitted int) {
	for _, step := range script {
		in := f.join()
		admitted += in.playAs(tenant, string(step))
		in.exit()
	}
	return admitted
}

// warm returns instances that have each made a call, and are subscribed.
func (f *fleet) warm(s *server, n int, opts ...redisstore.Option) []*instance {
	list := make([]*instance, n)
	for i := range list {
		list[i] = f.join(opts...)
		list[i].play("n")
	}
	f.awaitSubscribers(s, n)
	return list
}

func (f *fleet) awaitSubscribers(s *server, n int) {
	const channel = "holdfast:v1:changes"
	testkit.Await(f.t, "all subscribe", func() bool {
		return s.client.PubSubNumSub(context.Background(), channel).Val()[channel] >= int64(n)
	})
}

func (in *instance) play(script string) int { return play(context.Background(), in.Guard, script) }

func (in *instance) playAs(tenant, script string) int {
	return play(policy.ContextWithTenant(context.Background(), tenant), in.Guard, script)
}

func (in *instance) playOn(key, script string) int {
	return play(policy.ContextWithCircuit(context.Background(), key), in.Guard, script)
}

// play makes a call for each letter, and returns how many were admitted.
func play(ctx context.Context, g *policy.Guard, script string) (admitted int) {
	for _, step := range script {
		_, _ = policy.Do(ctx, g, func(context.Context) (int, error) {
			admitted++
			return 0, results[step]
		})
	}
	return admitted
}

// hold starts a call, and returns what ends it, or nil if it was refused.
func hold(t testing.TB, g *policy.Guard) (end func(step rune)) {
	admitted, outcome, done := make(chan struct{}), make(chan rune, 1), make(chan struct{})
	go func() {
		defer close(done)
		_, _ = policy.Do(context.Background(), g, func(context.Context) (int, error) {
			close(admitted)
			return 0, results[<-outcome]
		})
	}()
	select {
	case <-done:
		return nil
	case <-admitted:
	}
	var once sync.Once
	end = func(step rune) { once.Do(func() { outcome <- step; <-done }) }
	t.Cleanup(func() { end('n') })
	return end
}

func (in *instance) circuit(key string) policy.CircuitStats {
	for _, c := range in.Stats().Circuits {
		if c.Key == key {
			return c
		}
	}
	return policy.CircuitStats{}
}

func awaitState(state policy.State, instances ...*instance) {
	for _, in := range instances {
		in.t.Helper()
		testkit.Await(in.t, "an instance is "+string(state), func() bool { return in.Stats().State == state })
	}
}

func awaitSharing(sharing policy.Sharing, instances ...*instance) {
	for _, in := range instances {
		in.t.Helper()
		testkit.Await(in.t, "an instance is "+string(sharing), func() bool { return in.circuit("").Sharing == sharing })
	}
}

// logged waits for text to be logged n times, and fails if it was more.
func (in *instance) logged(text string, n int) {
	in.t.Helper()
	testkit.Await(in.t, "log of "+text, func() bool { return in.log.Count(text) >= n })
	if in.log.Count(text) != n {
		in.t.Errorf("want %q %d times in:\n%s", text, n, &in.log)
	}
}

// openings returns how many the instance has logged: as its own, or as the fleet's.
func (in *instance) openings() int {
	return in.log.Count("circuit opened") + in.log.Count("circuit already open")
}

// loggedOpenings waits for n openings to be logged, and fails if it was more.
func (in *instance) loggedOpenings(n int) {
	in.t.Helper()
	testkit.Await(in.t, "log of an opening", func() bool { return in.openings() >= n })
	testkit.Equal(in.t, "openings logged", in.openings(), n)
}
