package bench

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

// BenchmarkFeature is a cancellable GET with one of holdfast's features on. The peers have
// none of them, and make the plain call.
func BenchmarkFeature(b *testing.B) {
	routed := presets.Default("api")
	for i := range 50 {
		routed.Routes = append(routed.Routes, policy.Route{Match: fmt.Sprintf("GET /v1/kind%d/{id}", i)})
	}
	limited := func(l policy.Limit) transport.Config {
		cfg := presets.Default("api")
		cfg.Limit = l
		return cfg
	}
	perTenant := limited(policy.Limit{Concurrency: 10, PerTenant: true})
	for _, row := range []struct {
		name     string
		cfg      transport.Config
		variants int // of the identifier, and of the tenant
	}{
		{"50-routes-10-ids", routed, 10},
		{"50-routes-100000-ids", routed, 100_000},
		{"10-tenants", perTenant, 10},
		{"100000-tenants", perTenant, 100_000},
		{"shared-limit", limited(policy.Limit{Concurrency: 1000, Shared: true}), 1},
		{"report", presets.Default("api"), 1},
		{"LastGood", presets.Default("api"), 1},
		{"OpenAI", presets.OpenAI(), 1},
		{"Anthropic", presets.Anthropic(), 1},
		{"GitHub", presets.GitHub(), 1},
		{"Slack", presets.Slack(), 1},
	} {
		requests := sync.OnceValue(func() (all []*http.Request) {
			for i := range row.variants {
				ctx := b.Context()
				if row.cfg.Limit.PerTenant {
					ctx = policy.ContextWithTenant(ctx, strconv.Itoa(i))
				}
				all = append(all, newCaller(ctx, b, http.MethodGet, fmt.Sprintf("https://api.vendor.test/v1/kind%d/%d", i%50, i), nil).req)
			}
			return all
		})
		eachContender(b, row.name, func(b *testing.B, c contender) {
			ours := c.name == holdfast.name
			rt := c.wrap(b, newStub(), nil)
			switch {
			case !ours:
			case row.cfg.Limit.Shared:
				rt = newHoldfast(b, row.cfg, newStub(), nil, policy.WithStore(redisstore.New(startRedis(b))))
			case row.name == "LastGood":
				rt = newHoldfast(b, row.cfg, newStub(), nil, fallback.LastGood(fallback.Cache{MaxAge: time.Hour}))
			default:
				rt = newHoldfast(b, row.cfg, newStub(), nil)
			}
			all, caller, next := requests(), new(caller), 0
			call := func() error {
				caller.req, next = all[next], (next+1)%len(all)
				if ours && row.name == "report" {
					ctx, _ := policy.ContextWithReport(caller.req.Context())
					caller.req = caller.req.WithContext(ctx)
				}
				return caller.call(rt)
			}
			if ours && (row.cfg.Limit.PerTenant || row.cfg.Limit.Shared) {
				for range all {
					_ = call() // so that every tenant is known, and a new Redis is past its grace; the loop checks the errors
				}
			}
			loop(b, call)
		})
	}
}

// BenchmarkHeld is a call that joins others in a hold, and is cancelled there.
func BenchmarkHeld(b *testing.B) {
	for _, others := range []int{10, 100_000} {
		cfg := presets.Default("api")
		cfg.Timeout.Total, cfg.Retry.Hold, cfg.Limit.Queue = time.Hour, time.Hour, 2*others
		t := newHoldfast(b, cfg, holdfasttest.Throttle(time.Minute), nil)
		ctx, stop := context.WithCancel(b.Context())
		var waiting sync.WaitGroup
		req := newCaller(ctx, b, http.MethodGet, apiURL, nil).req
		for range others {
			waiting.Go(func() {
				if resp, err := t.RoundTrip(req); err == nil {
					_ = resp.Body.Close()
				}
			})
			if t.Guard().Stats().Held == 0 {
				time.Sleep(time.Millisecond) // until the hold begins
			}
		}
		for t.Guard().Stats().Fires < int64(others) {
			time.Sleep(time.Millisecond)
		}
		b.Run(strconv.Itoa(others), func(b *testing.B) {
			caller := new(caller)
			for b.Loop() {
				ctx, cancel := context.WithCancel(ctx)
				go cancel() // on one CPU, this runs once the call is waiting
				if caller.req = req.WithContext(ctx); caller.call(t) == nil {
					b.Fatal("the call was not held")
				}
			}
		})
		stop()
		waiting.Wait()
	}
}
