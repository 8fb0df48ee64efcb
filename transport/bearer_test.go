package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A bearerRig has an API that accepts the tokens from number oldest on. Each lasts an hour.
type bearerRig struct {
	*rig.Rig
	api             *holdfasttest.Vendor
	fetches, oldest atomic.Int64
	fail            func(ctx context.Context, fetch int64) error
}

func withBearer(t *testing.T, name string, test func(*testing.T, *bearerRig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &bearerRig{api: holdfasttest.NewVendor(), fail: func(context.Context, int64) error { return nil }}
			r.api.Base = holdfasttest.Status(401).When(func(req *http.Request) bool {
				return req.Header.Get("Authorization") < fmt.Sprintf("Bearer hidden%04d", r.oldest.Load())
			}).After(10 * time.Millisecond)
			sign, err := transport.Bearer(func(ctx context.Context) (string, time.Time, error) {
				n := r.fetches.Add(1)
				return fmt.Sprintf("hidden%04d", n), time.Now().Add(time.Hour), r.fail(ctx, n)
			}, "https://Vendor.test:443/")
			testkit.Must(t, err)
			cfg := presets.Default("api")
			cfg.Rules.Sign = sign
			r.Rig = rig.New(t, cfg, r.api)
			r.mustPost()
			test(t, r)
			if strings.Contains(r.Log.String(), "hidden") {
				t.Errorf("the log has a token: %s", r.Log.String())
			}
		})
	})
}

func (r *bearerRig) mustPost() {
	r.T.Helper()
	if status, _, err := r.Post(r.T.Context()); status != http.StatusOK {
		r.T.Errorf("got %d, %v", status, err)
	}
}

func (r *bearerRig) want(fetches int64, requests int) {
	r.T.Helper()
	testkit.Equal(r.T, "fetches", r.fetches.Load(), fetches)
	testkit.Equal(r.T, "failures", r.Stats().Failures, 0)
	r.WantRequests(requests)
}

func TestBearer(t *testing.T) {
	withBearer(t, "one fetch for many refusals", func(t *testing.T, r *bearerRig) {
		r.oldest.Store(2)
		testkit.Spread(300, 300, r.mustPost)
		r.want(2, 601)
		testkit.Equal(t, "effects", r.api.Effects(), 301)
	})
	withBearer(t, "a body with no GetBody", func(t *testing.T, r *bearerRig) {
		r.oldest.Store(2)
		testkit.Do(r.Client(), testkit.Request(t.Context(), t, http.MethodPost, rig.URL, io.MultiReader(strings.NewReader("once"))))
		r.want(2, 3)
		testkit.Equal(t, "body", r.api.Seen()[2].Payload, "once")
	})
	withBearer(t, "refused at the end of an outage", func(_ *testing.T, r *bearerRig) {
		r.oldest.Store(2)
		r.api.Play(holdfasttest.Refused.Times(6))
		r.mustPost()
		r.want(2, 9)
	})
	for name, c := range map[string]struct {
		before  time.Duration
		revoked int64
	}{"after a refusal": {0, 2}, "before an expiry": {time.Hour - 30*time.Second, 0}} {
		withBearer(t, "a new token is refused for a second, "+name, func(t *testing.T, r *bearerRig) {
			time.Sleep(c.before)
			r.oldest.Store(c.revoked)
			known := time.Now().Add(time.Second)
			r.api.Play(holdfasttest.Status(401).When(func(req *http.Request) bool {
				return req.Header.Get("Authorization") != "Bearer hidden0001" && time.Now().Before(known)
			}))
			var calls sync.WaitGroup
			for range 20 {
				calls.Go(r.mustPost)
				time.Sleep(70 * time.Millisecond)
			}
			calls.Wait()
			testkit.Equal(t, "fetches and effects", [2]int{int(r.fetches.Load()), r.api.Effects()}, [2]int{2, 21})
		})
	}
	withBearer(t, "refused by gRPC", func(_ *testing.T, r *bearerRig) {
		r.api.Play(holdfasttest.Answer(200, "", "Content-Type", "application/grpc", "Grpc-Status", "16").Times(1))
		r.mustPost()
		r.want(2, 3)
	})
	withBearer(t, "refused by a stream that has begun", func(_ *testing.T, r *bearerRig) {
		body := rpcFrame(0, "{}") + rpcFrame(2, `{"error":{"code":"unauthenticated"}}`)
		r.api.Play(holdfasttest.Answer(200, body, "Content-Type", "application/connect+json").Times(1))
		r.mustPost()
		r.want(1, 2)
		r.mustPost()
		r.want(2, 3)
	})
	withBearer(t, "every token refused", func(t *testing.T, r *bearerRig) {
		r.oldest.Store(9999)
		for range 100 {
			status, _, _ := r.Post(t.Context())
			testkit.Equal(t, "status", status, http.StatusUnauthorized)
		}
		r.want(2, 103)
	})
	withBearer(t, "one endpoint refuses every token", func(t *testing.T, r *bearerRig) {
		r.api.Play(holdfasttest.Status(401).After(20 * time.Millisecond).When(func(req *http.Request) bool { return req.Method == http.MethodGet }))
		var others sync.WaitGroup
		others.Go(func() {
			for range 300 {
				r.mustPost()
			}
		})
		for range 50 {
			_ = r.Try(t.Context()) // what counts is what was fetched
		}
		others.Wait()
		testkit.Equal(t, "fetches", r.fetches.Load(), 2)
		r.api.Play()
		time.Sleep(5 * time.Second)
		r.oldest.Store(3)
		r.mustPost()
	})
	withBearer(t, "a passing failure", func(_ *testing.T, r *bearerRig) {
		r.oldest.Store(2)
		r.fail = func(_ context.Context, n int64) error {
			if n < 4 {
				return policy.Retryable(errors.New("503"))
			}
			return nil
		}
		testkit.Spread(20, 20, r.mustPost)
		r.want(4, 41)
	})
	withBearer(t, "a revoked grant", func(t *testing.T, r *bearerRig) {
		r.oldest.Store(2)
		revoked, began := errors.New("hidden0001 is revoked"), time.Now()
		r.fail = func(context.Context, int64) error { return revoked }
		for range 100 {
			if _, _, err := r.Post(t.Context()); !errors.Is(err, revoked) || !policy.NotSent(err) || strings.Contains(err.Error(), "hidden") {
				t.Fatalf("got %v", err)
			}
		}
		testkit.Equal(t, "time", time.Since(began), 10*time.Millisecond)
		r.want(2, 2)
		r.fail = func(context.Context, int64) error { return nil }
		time.Sleep(5 * time.Second)
		r.mustPost()
	})
	withBearer(t, "a fetch that hangs", func(t *testing.T, r *bearerRig) {
		r.oldest.Store(2)
		r.fail = func(_ context.Context, n int64) error {
			if n == 2 {
				<-t.Context().Done()
			}
			return nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		if _, _, err := r.Post(ctx); !errors.Is(err, context.DeadlineExceeded) || !policy.NotSent(err) || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		r.mustPost()
		r.want(3, 3)
	})
	withBearer(t, "renewed early, and kept if that fails", func(_ *testing.T, r *bearerRig) {
		r.fail = func(context.Context, int64) error { panic("hidden") }
		time.Sleep(time.Hour - 30*time.Second)
		r.mustPost()
		r.mustPost()
		r.want(2, 3)
	})
	withBearer(t, "other origins", func(t *testing.T, r *bearerRig) {
		for _, target := range []string{"https://other.test/", "http://vendor.test/", "https://vendor.test:8443/", "https://a.vendor.test/"} {
			r.api.Play(holdfasttest.Status(307, "Location", target).Times(1))
			_ = r.Try(t.Context()) // what counts is what was sent
			seen := r.api.Seen()
			last := seen[len(seen)-1]
			testkit.Equal(t, "address and token", last.URL.String()+last.Header.Get("Authorization"), target)
		}
		r.want(1, 9)
	})
}

func TestBearerRefusesBadOrigins(t *testing.T) {
	fetch := func(context.Context) (string, time.Time, error) { return "", time.Time{}, nil }
	for _, origins := range [][]string{nil, {"api.test"}, {"https://api.test/v1"}, {"https://user:hidden@api.test"}} {
		if _, err := transport.Bearer(fetch, origins...); err == nil || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%q: got %v", origins, err)
		}
	}
}

func TestBearerRenewsATokenThatAJudgeFindsDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := []string{"old", "new"}
		sign, err := transport.Bearer(func(context.Context) (token string, _ time.Time, _ error) {
			token, tokens = tokens[0], tokens[1:]
			return token, time.Time{}, nil
		}, "https://slack.test")
		testkit.Must(t, err)
		cfg := presets.Slack()
		cfg.Rules.Sign = sign
		expired := holdfasttest.Answer(200, `{"ok":false,"error":"token_expired"}`, "Content-Type", "application/json")
		r := rig.New(t, cfg, expired.When(func(req *http.Request) bool { return req.Header.Get("Authorization") == "Bearer old" }))
		_, body, err := testkit.Fetch(t.Context(), r.Client(), http.MethodPost, "https://slack.test/api/chat.postMessage", "{}")
		testkit.Must(t, err)
		testkit.Equal(t, "body", body, "{}")
	})
}

func TestATokenCanBeFetchedThroughItsOwnTransport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig.Rig
		cfg := presets.Default("api")
		cfg.Rules.Sign, _ = transport.Bearer(func(ctx context.Context) (string, time.Time, error) {
			return "token", time.Time{}, testkit.Get(ctx, r.Client(), "https://vendor.test/oauth")
		}, "https://vendor.test")
		r = rig.New(t, cfg, holdfasttest.Healthy)
		testkit.Must(t, r.Try(t.Context()))
		r.WantRequests(2)
	})
}

func TestAnEmptyTokenIsNeverSent(t *testing.T) {
	cfg := presets.Default("api")
	sign, err := transport.Bearer(func(context.Context) (string, time.Time, error) { return "", time.Time{}, nil }, "https://vendor.test")
	testkit.Must(t, err)
	cfg.Rules.Sign = sign
	r := rig.New(t, cfg, healthy)
	if err := r.Try(t.Context()); !policy.NotSent(err) || !strings.Contains(err.Error(), "empty") {
		t.Errorf("got %v", err)
	}
	r.WantRequests(0)
}

func TestAPanicInATokenFuncFailsTheCallAtOnce(t *testing.T) {
	withBearer(t, "with a secret for its value", func(t *testing.T, r *bearerRig) {
		r.fail = func(context.Context, int64) error { panic("hidden") }
		time.Sleep(2 * time.Hour)
		began := time.Now()
		_, _, err := r.Post(t.Context())
		if !policy.NotSent(err) || time.Since(began) != 0 || strings.Contains(err.Error(), "hidden") {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
