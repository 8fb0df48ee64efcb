package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/internal/testkit/traffic"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestAnOutageAccountsForEveryCall(t *testing.T) {
	for name, c := range map[string]struct {
		cfg    transport.Config
		method string
		lasts  time.Duration
		ends   policy.EventKind
	}{
		"reads":      {presets.Default("api"), http.MethodGet, 10 * time.Second, policy.HoldEnded},
		"writes":     {presets.Default("api"), http.MethodPost, 10 * time.Second, policy.HoldEnded},
		"opens":      {presets.Default("api"), http.MethodGet, 45 * time.Second, policy.Recovered},
		"no hold":    {rig.NoHold(presets.Default("api")), http.MethodPost, 10 * time.Second, policy.Recovered},
		"no breaker": {presets.Stripe(), http.MethodGet, 100 * time.Second, policy.HoldEnded},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, began := warm(t, c.cfg), time.Now()
			r.SetVendor(downFor(c.lasts, unavailable))
			failed := steadily(10, 2*time.Minute, func() (int, string, error) { return testkit.Fetch(t.Context(), r.Client(), c.method, rig.URL, "") })
			s := r.Stats()
			outages, ends := s.Circuits[0].Outages, r.Events(c.ends)
			if len(outages) != 1 || len(ends) != 1 {
				t.Fatalf("%s: the outages are %+v, and their ends %+v", name, outages, ends)
			}
			o, e := outages[0], ends[0]
			totals := fmt.Sprint(o.Held, o.Saved, o.Lost, o.Refused)
			testkit.Equal(t, name+": counters", fmt.Sprint(s.Held, s.Saved, s.Lost, s.Rejects), totals)
			testkit.Equal(t, name+": event", fmt.Sprint(e.Held, e.Saved, e.Lost, e.Refused), totals)
			testkit.Equal(t, name+": calls that failed", o.Lost+o.Refused, failed)
			testkit.Equal(t, name+": lines", r.Log.Count(fmt.Sprintf("saved=%d lost=%d lasted=%v", o.Saved, o.Lost, e.Lasted.Round(time.Millisecond))), 1)
			if !o.Began.Equal(began) || o.Ended.Sub(began) < c.lasts || o.Cause != "status 503" || (c.ends == policy.HoldEnded && o.Saved < 80) {
				t.Errorf("%s: got %+v", name, o)
			}
		})
	}
}

func TestHealthFollowsTheVendor(t *testing.T) {
	quick := holdfasttest.Healthy.After(100 * time.Millisecond)
	for name, c := range map[string]struct {
		trouble holdfasttest.Behavior
		want    policy.Health
	}{
		"down":         {unavailable, policy.Failing},
		"revoked":      {holdfasttest.Status(401), policy.Failing},
		"throttled":    {holdfasttest.Throttle(time.Second), policy.Failing},
		"hangs":        {holdfasttest.Hang, policy.Failing},
		"bodies stall": {traffic.Stall, policy.Failing},
		"one route":    {unavailable.When(traffic.ToRefunds), policy.Impaired},
		"flaky":        {unavailable.Share(0.3), policy.Impaired},
		"stray faults": {unavailable.Share(0.01), policy.Working},
		"not found":    {holdfasttest.Status(404), policy.Working},
	} {
		for _, cfg := range []transport.Config{presets.Stripe(), rig.NoHold(presets.Stripe()), observing(presets.Stripe())} {
			synctest.Test(t, func(t *testing.T) {
				r := rig.New(t, cfg, holdfasttest.NewVendor(quick.For(10*time.Second), c.trouble.For(100*time.Second), quick))
				began := time.Now()
				testkit.Equal(t, "before any call", r.Stats().Health, policy.Unknown)
				traffic.KeepCalling(t, r.Transport, 200*time.Millisecond)
				// By 105 s, Stripe's first calls have been held for as long as they can be.
				for _, step := range []struct {
					second time.Duration
					want   policy.Health
				}{{9, policy.Working}, {16, c.want}, {105, c.want}, {200, policy.Working}} {
					time.Sleep(time.Until(began.Add(step.second * time.Second)))
					synctest.Wait()
					testkit.Equal(t, fmt.Sprintf("%s, hold %v, observing %t, at %d s", name, cfg.Retry.Hold, cfg.Observe, step.second), r.Stats().Health, step.want)
				}
			})
		}
	}
}

func TestHealthOutlastsTheHoldWhenCallsStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Stripe())
		r.SetVendor(unavailable)
		steadily(5, 3*time.Second, func() (int, string, error) { return r.Get(t.Context()) })
		time.Sleep(3 * time.Minute)
		testkit.Equal(t, "once no call waits", r.Stats().Health, policy.Failing)
		time.Sleep(3 * time.Minute)
		testkit.Equal(t, "long after", r.Stats().Health, policy.Unknown)
		r.SetVendor(healthy)
		testkit.Must(t, r.Try(t.Context()))
		testkit.Equal(t, "after one success", r.Stats().Health, policy.Working)
	})
}

func TestAReleaseIsNoSignOfHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Default("api"))
		time.Sleep(time.Second)
		r.SetVendor(unavailable)
		steadily(5, 40*time.Second, func() (int, string, error) { return r.Get(t.Context()) })
		testkit.Equal(t, "while it is open", r.Stats().Health, policy.Failing)
		r.Guard().Release()
		testkit.Equal(t, "once it is released", r.Stats().Health, policy.Unknown)
	})
}

func TestAReportNamesTheOutageOfItsCredential(t *testing.T) {
	r := rig.New(t, presets.Stripe(), holdfasttest.Status(401))
	ctx, report := policy.ContextWithReport(policy.ContextWithTenant(t.Context(), "acme"))
	testkit.Spread(5, 1, func() { _ = r.Try(ctx) })
	want := "credential " + policy.Fingerprint("acme")
	testkit.Equal(t, "in the stats", r.Stats().Circuits[0].Outages[0].Part, want)
	testkit.Equal(t, "in the report", report.Calls()[4].Part, want)
}

func TestANestedCallIsSavedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), testkit.InTurn(unavailable, healthy, unavailable, healthy))
		_, err := policy.Do(t.Context(), r.Guard(), func(ctx context.Context) (int, error) { return 0, errors.Join(r.Try(ctx), r.Try(ctx)) })
		testkit.Must(t, err)
		testkit.Equal(t, "calls, retries, saved", fmt.Sprint(r.Stats().Fires, r.Stats().Retries, r.Stats().Saved), "1 2 1")
	})
}

func TestForcingClosedEndsAHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Default("api"))
		r.SetVendor(unavailable)
		time.AfterFunc(5050*time.Millisecond, func() {
			testkit.Equal(t, "many calls wait", r.Stats().Circuits[0].Waiting > 30, true)
			r.Guard().ForceClosed()
			synctest.Wait()
			testkit.Equal(t, "calls that still wait", r.Stats().Circuits[0].Waiting, 0)
		})
		steadily(10, 20*time.Second, func() (int, string, error) { return r.Post(t.Context()) })
		r.WantRequests(300)
		if s := r.Stats(); s.Held > 50 || s.Health != policy.Failing {
			t.Errorf("got %+v", s)
		}
	})
}

func TestARedirectToADeadBackendIsNoSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), behindRedirects(time.Millisecond, unavailable))
		steadily(5, 10*time.Second, func() (int, string, error) { return r.Get(t.Context()) })
		s := r.Stats()
		testkit.Equal(t, "saved", s.Saved, 0)
		testkit.Equal(t, "lost or refused", s.Lost+s.Rejects, s.Fires)
	})
	synctest.Test(t, func(t *testing.T) {
		cfg := rig.NoHold(presets.Default("api"))
		cfg.Breaker = policy.Breaker{}
		r := rig.New(t, cfg, behindRedirects(time.Millisecond, unavailable))
		steadily(5, 10*time.Second, func() (int, string, error) { return r.Get(t.Context()) })
		testkit.Equal(t, "health", r.Stats().Health, policy.Failing)
	})
}

func TestACallIsSavedOrLostByHowItEnds(t *testing.T) {
	for name, c := range map[string]struct {
		retry  holdfasttest.Behavior
		follow bool
		want   string
	}{
		"a redirect to an answer":       {behindRedirects(time.Millisecond, healthy), true, "1 saved, 0 lost"},
		"a redirect to a failure":       {behindRedirects(time.Millisecond, unavailable), true, "0 saved, 1 lost"},
		"a redirect that is the answer": {behindRedirects(time.Millisecond, healthy), false, "1 saved, 0 lost"},
		"a body that stalls":            {traffic.Stall, true, "0 saved, 1 lost"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Default("api"), holdfasttest.NewVendor(unavailable.For(time.Nanosecond), c.retry))
			client := r.Client()
			if !c.follow {
				client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
			}
			_ = testkit.Get(t.Context(), client, rig.URL)
			time.Sleep(2 * time.Second)
			s := r.Stats()
			testkit.Equal(t, name, fmt.Sprintf("%d saved, %d lost", s.Saved, s.Lost), c.want)
		})
	}
}

func TestAnOutageThatSpreadsToAllCallsIsFailing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quick := holdfasttest.Healthy.After(100 * time.Millisecond)
		r := rig.New(t, presets.Stripe(), holdfasttest.NewVendor(quick.For(10*time.Second), unavailable.When(traffic.ToRefunds).For(20*time.Second), unavailable))
		traffic.KeepCalling(t, r.Transport, 200*time.Millisecond)
		time.Sleep(29 * time.Second)
		testkit.Equal(t, "while one route fails", r.Stats().Health, policy.Impaired)
		time.Sleep(11 * time.Second)
		testkit.Equal(t, "once all do", r.Stats().Health, policy.Failing)
	})
}

func TestANestedCallIsLostOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), holdfasttest.Broken)
		_, _ = policy.Do(t.Context(), r.Guard(), func(ctx context.Context) (int, error) {
			status, _, err := r.Post(ctx)
			return status, err
		})
		testkit.Equal(t, "calls lost", r.Stats().Lost, 1)
	})
}
