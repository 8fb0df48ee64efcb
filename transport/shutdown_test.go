package transport_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport/fallback"
)

func wantShutDown(t *testing.T, done <-chan error, since time.Time) {
	t.Helper()
	err := <-done
	if !errors.Is(err, policy.ErrShutdown) || !policy.NotSent(err) || time.Since(since) > 100*time.Millisecond {
		t.Errorf("got %v after %v, want ErrShutdown and NotSent within 100ms", err, time.Since(since))
	}
}

func TestShutdownEmptiesTheQueueAndLetsAttemptsFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit.Concurrency = 1
		r := rig.New(t, cfg, holdfasttest.Healthy.After(5*time.Second))
		underWay, queued := r.Start(t.Context()), r.Start(t.Context())
		r.Shutdown()
		wantShutDown(t, queued, time.Now())
		late := time.Now()
		wantShutDown(t, r.Start(t.Context()), late)
		testkit.Must(t, <-underWay)
		testkit.Must(t, r.Try(t.Context())) // it need not wait
		r.WantRequests(2)
		testkit.Equal(t, "failures", r.Stats().Failures, 0)
	})
}

func TestShutdownEndsAHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), holdfasttest.Throttle(20*time.Second))
		var tried []<-chan error
		for range 10 {
			tried = append(tried, r.Start(t.Context()))
		}
		time.Sleep(time.Second)
		requests := r.Requests()
		held := r.Start(t.Context())
		r.Shutdown()
		began := time.Now()
		wantShutDown(t, held, began)
		for _, done := range tried {
			if err := <-done; err != nil && !errors.Is(err, policy.ErrShutdown) {
				t.Errorf("got %v, want the 429 or ErrShutdown", err)
			}
		}
		testkit.Equal(t, "the time that the last call took to end", time.Since(began), 100*time.Millisecond)
		r.WantRequests(int(requests))
	})
}

func TestShutdownReachesASecondary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("secondary")
		cfg.Limit.Concurrency = 1
		secondary := rig.New(t, cfg, holdfasttest.Healthy.After(5*time.Second))
		failover := fallback.Failover(fallback.Secondary{Transport: secondary.Transport, URL: "https://secondary.test"})
		primary := rig.New(t, presets.Default("primary"), holdfasttest.Healthy, failover)
		primary.Guard().ForceOpen()
		underWay, queued := primary.Start(t.Context()), primary.Start(t.Context())
		primary.Shutdown()
		wantShutDown(t, queued, time.Now())
		testkit.Must(t, <-underWay)
		secondary.WantRequests(1)
	})
}

func TestShutdownLeavesACallItsLastResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Retry.Waits = []time.Duration{10 * time.Second}
		r := rig.New(t, cfg, holdfasttest.Status(http.StatusBadGateway))
		time.AfterFunc(time.Second, r.Shutdown)
		began := time.Now()
		status, _, err := r.Get(t.Context())
		testkit.Must(t, err)
		testkit.Equal(t, "status", status, http.StatusBadGateway)
		testkit.Equal(t, "time", time.Since(began), 1100*time.Millisecond)
	})
}

func TestShutdownRaisesNoAlertForAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, presets.OFSISync(), policy.WithListener(func(e policy.Event) { t.Errorf("got the event %v", e.Kind) }))
		time.AfterFunc(time.Minute, g.Shutdown)
		broken, runs := errors.New("broken"), 0
		_, err := policy.Do(t.Context(), g, func(context.Context) (int, error) {
			runs++
			return 0, broken
		})
		if !errors.Is(err, broken) || policy.NotSent(err) || runs != 1 {
			t.Errorf("got %v after %d runs", err, runs)
		}
	})
}
