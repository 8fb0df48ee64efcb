package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/internal/testkit/traffic"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// glance returns what a card says without being opened.
func glance(c card) string { return fmt.Sprintln(c.Condition, "|", c.Doing, c.Affected, c.Notes) }

func wantIn(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

func TestTroubleShowsWithinSeconds(t *testing.T) {
	stripe, api := presets.Stripe(), presets.Default("API")
	healthy := holdfasttest.Healthy.After(100 * time.Millisecond)
	bad, hang := holdfasttest.Status(502), holdfasttest.Hang
	for name, c := range map[string]struct {
		cfg   transport.Config
		well  time.Duration // before the trouble
		then  holdfasttest.Behavior
		after time.Duration
		want  []string
	}{
		"down":                      {api, time.Minute, bad, 3 * time.Second, []string{"holding | The calls below wait while one probes. [", "status 502, for 3s from 00:01:00 UTC", " waiting, 0 lost"}},
		"down for too long":         {api, time.Minute, bad, 40 * time.Second, []string{"open | Refusing the calls below. [", "status 502, for 40s from 00:01:00 UTC", " refused"}},
		"no breaker":                {stripe, time.Minute, holdfasttest.Status(401), 8 * time.Second, []string{"errors | Attempts are failing, and calls still go out. [", "status 401, for 8s", "81 lost"}},
		"no breaker and no hold":    {rig.NoHold(stripe), time.Minute, holdfasttest.Broken, 2 * time.Second, []string{"errors |", "connection reset by peer, for 2s"}},
		"hangs":                     {api, time.Minute, hang, 4 * time.Second, []string{"holding |", "no answer, for 4s", "answers were taking up to 100ms"}},
		"hangs with no hold":        {rig.NoHold(stripe), time.Minute, hang, 3 * time.Second, []string{"hanging | Answers are overdue. [", "for up to 3s"}},
		"hangs from the first call": {stripe, 0, hang, 6 * time.Second, []string{"hanging |", "none has succeeded yet"}},
		"hangs on one route":        {rig.NoHold(stripe), time.Minute, hang.When(toRefunds), 4 * time.Second, []string{"hanging | Answers are overdue. Others are going through"}},
		"hangs, observed":           {observing(api), time.Minute, hang, 3 * time.Second, []string{"holding |", "no answer, for 3s", "would have been held"}},
		"bodies stall":              {api, time.Minute, traffic.Stall, 3 * time.Second, []string{"hanging | Answers are overdue. [", "for up to 3s"}},
		"bodies stall for long":     {api, time.Minute, traffic.Stall, 40 * time.Second, []string{"holding | The calls below wait while one probes. [[GET /v1/* total timeout, for 40s from 00:01:00 UTC"}},
		"throttled":                 {api, 0, holdfasttest.Throttle(5 * time.Second), 2 * time.Second, []string{"throttled |", "status 429"}},
		"throttled with no hold":    {rig.NoHold(api), time.Minute, holdfasttest.Throttle(5 * time.Second), 2 * time.Second, []string{"throttled |", "status 429"}},
		"one route":                 {api, time.Minute, bad.When(toRefunds), 4 * time.Second, []string{"holding |", "Others are going through. [[GET /v1/refunds status 502"}},
		"one route, opened":         {api, time.Minute, bad.When(toRefunds), 40 * time.Second, []string{"open |", "Others are going through. [[GET /v1/refunds status 502, for 40s"}},
		"one route with no hold":    {rig.NoHold(stripe), time.Minute, bad.When(toRefunds), 4 * time.Second, []string{"errors |", "Others are going through. [[GET /v1/refunds status 502"}},
		"down, observed":            {observing(api), time.Minute, bad, 3 * time.Second, []string{"holding |", "would wait", "would have been held"}},
		"long down, observed":       {observing(api), time.Minute, bad, 40 * time.Second, []string{"open | Would refuse", "about 100 would have been refused, of which 0 in fact succeeded"}},
		"always slow":               {stripe, 0, holdfasttest.Healthy.After(20 * time.Second), time.Minute, []string{"closed | Calls are going through"}},
		"a stray hang":              {rig.NoHold(stripe), time.Minute, hang.Share(0.01), time.Minute, []string{"closed | Calls are going through"}},
		"first calls under way":     {stripe, 0, hang, time.Second, []string{"closed | Calls are under way"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				script := []holdfasttest.Step{c.then}
				if c.well > 0 {
					script = []holdfasttest.Step{healthy.For(c.well), c.then}
				}
				tr := rig.Transport(t, c.cfg, transport.WithBase(holdfasttest.NewVendor(script...)))
				keepCalling(t, tr, 100*time.Millisecond)
				time.Sleep(c.well + c.after)
				synctest.Wait()
				wantIn(t, glance(poll(t, Handler([]*policy.Guard{tr.Guard()}), "").Cards[0]), c.want...)
			})
		})
	}
}

func TestAHoldHasACountdownAndLeavesARecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		healthy := holdfasttest.Healthy.After(500 * time.Millisecond)
		vendor := holdfasttest.NewVendor(healthy.For(time.Minute), holdfasttest.Status(503, "Retry-After", "12").For(5*time.Second), healthy)
		tr := rig.Transport(t, presets.Default("API"), transport.WithBase(vendor))
		keepCalling(t, tr, 100*time.Millisecond)
		after := func(d time.Duration) card {
			time.Sleep(d)
			synctest.Wait()
			return poll(t, Handler([]*policy.Guard{tr.Guard()}), "").Cards[0]
		}
		if c := after(64 * time.Second); c.NextTry != 8300 || c.GiveUp < 20_000 || c.GiveUp > 26_000 || c.Waiting != 37 || c.GuardWaiting != 37 {
			t.Errorf("the next try is in %d ms; %d and %d calls give up in %d ms", c.NextTry, c.Waiting, c.GuardWaiting, c.GiveUp)
		}
		wantIn(t, glance(after(9*time.Second)), "resuming |")
		wantIn(t, glance(after(5*time.Second)), "closed | Calls are going through", "Last outage, GET /v1/* status 503, for 13s from 00:01:00 UTC; ended 5s ago", " saved, 0 lost")
	})
}

func TestErrorsAreInThePastOnceCallsStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Stripe(), holdfasttest.Status(401))
		r.GetMany(10, 1)
		time.Sleep(2 * time.Minute)
		wantIn(t, glance(poll(t, Handler([]*policy.Guard{r.Guard()}), "").Cards[0]), "errors | Attempts were failing")
	})
}

func TestTheFilterFindsARouteAndATenant(t *testing.T) {
	r := rig.New(t, presets.Stripe(), holdfasttest.Status(401))
	for range 5 {
		_ = testkit.Get(policy.ContextWithTenant(t.Context(), "Acme"), r.Client(), "https://vendor.test/v1/refunds")
	}
	h := Handler([]*policy.Guard{r.Guard(), crowd(t, 1)})
	for filter, want := range map[string]int{"/v1/refunds": 1, "Acme": 1, policy.Fingerprint("Acme"): 1, "Globex": 0} {
		testkit.Equal(t, filter, poll(t, h, "filter="+filter).Matches, want)
	}
	if page := get(h, "/?get=live").Body.String(); strings.Contains(strings.ToLower(page), "acme") {
		t.Errorf("the tenant is named in %s", page)
	}
}

func TestTheFilterFindsATenantOfSeveralWords(t *testing.T) {
	r := rig.New(t, presets.Stripe(), holdfasttest.Status(401))
	for range 5 {
		_ = r.Try(policy.ContextWithTenant(t.Context(), "Acme Ltd"))
	}
	h := Handler([]*policy.Guard{r.Guard(), crowd(t, 1)})
	for filter, want := range map[string]int{"Acme+Ltd": 1, "+Acme+Ltd+": 1, "Acme+Inc": 0} {
		testkit.Equal(t, filter, poll(t, h, "filter="+filter).Matches, want)
	}
}

func TestANestedRequestHangsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, rig.NoHold(presets.Stripe()), holdfasttest.Hang)
		h := Handler([]*policy.Guard{r.Guard()})
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, _ = policy.Do(ctx, r.Guard(), func(ctx context.Context) (int, error) { return 0, r.Try(ctx) })
		}()
		time.Sleep(6 * time.Second)
		wantIn(t, glance(poll(t, h, "").Cards[0]), "hanging |", "Overdue 1 attempt,")
		cancel()
		synctest.Wait()
		testkit.Equal(t, "lines once it has ended", len(poll(t, h, "").Cards[0].Affected), 0)
	})
}

func TestAStreamIsNoHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Stripe(), holdfasttest.Answer(200, "data: 1\n\n", "Content-Type", "text/event-stream"))
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, rig.URL, nil)
		resp, err := r.RoundTrip(req)
		testkit.Must(t, err)
		defer resp.Body.Close()
		time.Sleep(70 * time.Second)
		wantIn(t, glance(poll(t, Handler([]*policy.Guard{r.Guard()}), "").Cards[0]), "closed | Calls are under way")
	})
}

func TestOnlyCallsSinceAClosingCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, policy.Policy{Name: "G", Breaker: policy.Breaker{Consecutive: 3}})
		h := Handler([]*policy.Guard{g})
		time.Sleep(time.Second)
		for range 3 {
			callOn(g, "", errDown)
		}
		g.Release()
		wantIn(t, glance(poll(t, h, "").Cards[0]), "closed | No sign of trouble")
		callOn(g, "", errDown)
		wantIn(t, glance(poll(t, h, "").Cards[0]), "errors |")
		callOn(g, "", nil)
		time.Sleep(6 * time.Minute)
		wantIn(t, glance(poll(t, h, "").Cards[0]), "closed | No sign of trouble")
	})
}

func TestLiveTroubleComesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := rig.Guard(t, policy.Policy{Name: "Hosts", Breaker: policy.Breaker{Consecutive: 1, Reset: 2 * time.Minute}})
		stripe := rig.Guard(t, policy.Policy{Name: "Stripe"})
		h := Handler([]*policy.Guard{hosts, stripe})
		for i := range 22 {
			callOn(hosts, host(i), errDown)
		}
		for _, place := range []int{1, 0, 0} { // the hosts are busy, idle and open, idle and half-open
			callOn(stripe, "", errDown)
			testkit.Equal(t, "card", poll(t, h, "").Cards[place].Name, "Stripe")
			for _, filter := range []string{"is:trouble", "trouble", "is:failing", "FAILING"} {
				testkit.Equal(t, filter, poll(t, h, "filter="+filter).Matches, 23)
			}
			time.Sleep(90 * time.Second)
		}
		testkit.Equal(t, "a plain condition", poll(t, h, "filter=half-open").Matches, 22)
	})
}

func TestAnOutageKeepsItsStartAndItsTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, policy.Policy{Name: "G", Breaker: policy.Breaker{Consecutive: 1, Reset: time.Minute}})
		for range 8 { // earlier outages
			callOn(g, "", errDown)
			g.Release()
		}
		callOn(g, "", context.DeadlineExceeded)
		for range 20 {
			time.Sleep(time.Minute)
			callOn(g, "", errDown)
		}
		time.Sleep(105 * time.Second)
		c := poll(t, Handler([]*policy.Guard{g}), "").Cards[0]
		wantIn(t, glance(c), "half-open |", "timeout, for 21m45s from 00:00:00 UTC. Calls: 21 lost", "error of type")
		testkit.Equal(t, "past outages", len(c.Past), 5)
	})
}

func TestForcedOpenByThePolicyFile(t *testing.T) {
	for circuits := range 2 {
		g := crowd(t, circuits)
		circuit.Of(g).SetFileForce(circuit.FileForce{All: circuits == 0, Keys: []string{host(0)}})
		g.Release()
		wantIn(t, glance(poll(t, Handler([]*policy.Guard{g}), "").Cards[0]), "open | Forced open by the policy file", "Release cannot")
	}
}

func TestLabelsAreAsWrittenAndDistinct(t *testing.T) {
	const persian = "نامه\u200cرسان"
	var guards []*policy.Guard
	for _, name := range []string{"API", "API", "API #2", "API\u200d", persian} {
		guards = append(guards, rig.Guard(t, policy.Policy{Name: name}))
	}
	h := Handler(guards)
	testkit.Equal(t, "labels", strings.ReplaceAll(order(poll(t, h, "")), "=unused", ","), "API, API #3, API #2, API\u200d #4, "+persian+",")
	for _, typed := range []string{persian, "نامهرسان"} {
		testkit.Equal(t, "found", order(poll(t, h, "filter="+typed)), persian+"=unused")
	}
}
