package transport_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// byPath is a vendor that does what the path says: a status, or one of the words below.
func byPath(_ int, w http.ResponseWriter, r *http.Request) {
	switch word, _, _ := strings.Cut(r.URL.Path[1:], "/"); word {
	case "slow":
		time.Sleep(500 * time.Millisecond)
	case "hang":
		conformance.Stall(r)
	case "reset":
		_, _ = io.Copy(io.Discard, r.Body)
		conformance.Cut()
	case "stall":
		conformance.Flush(w, "start")
		conformance.Stall(r)
	case "cut":
		conformance.Flush(w, "start")
		time.Sleep(time.Millisecond)
		conformance.Cut()
	case "events", "dead-events":
		w.Header().Set("Content-Type", "text/event-stream")
		for conformance.Flush(w, "data: 1\n\n"); testkit.Sleep(r.Context(), 7*time.Second) == nil; {
			if word == "events" {
				conformance.Flush(w, "data: 1\n\n")
			}
		}
	default:
		_, _ = io.Copy(io.Discard, r.Body)
		status, _ := strconv.Atoi(word)
		conformance.Answer(w, status, "answer")
	}
}

// trip opens the whole circuit, with failures that have nothing in common.
func (s *scene) trip() {
	s.Helper()
	for i := range 5 {
		_, _, _ = s.fetch(s.Context(), []string{http.MethodPost, http.MethodPatch}[i%2], "/"+strconv.Itoa(505+i))
	}
	rig.WantState(s, s.Guard, policy.Open)
}

func cancelledAfter(ctx context.Context, d time.Duration, cause error) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	time.AfterFunc(d, func() { cancel(cause) })
	return ctx
}

func TestProbeThatSaysNothingMakesWayForAnother(t *testing.T) {
	for name, test := range map[string]struct {
		probe func(*scene)
		wait  time.Duration // from the probe's start, until the next is admitted
	}{
		"cancelled": {func(s *scene) {
			_, _, _ = s.fetch(cancelledAfter(s.Context(), time.Second, nil), http.MethodGet, "/hang")
		}, time.Second},
		"429":                           {func(s *scene) { _, _, _ = s.get("/429") }, 0},
		"panics":                        {func(s *scene) { conformance.PanicOf(func() { _, _, _ = s.get("/panic") }) }, 0},
		"hangs":                         {func(s *scene) { _, _, _ = s.get("/hang") }, 90 * time.Second},
		"read in part and never closed": {func(s *scene) { _, _ = s.open(s.Context(), "/stall").Body.Read(make([]byte, 1)) }, 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, func(s *scene) {
				cfg := presets.Default("api")
				cfg.Rules.Sign = func(req *http.Request) error {
					if req.URL.Path == "/panic" {
						panic("boom")
					}
					return nil
				}
				s.start(cfg, byPath)
				s.trip()
				time.Sleep(time.Minute)
				next := time.After(test.wait)
				test.probe(s)
				<-next
				synctest.Wait()
				rig.WantState(s, s.Guard, policy.HalfOpen)
				if status, _, err := s.get("/200"); status != http.StatusOK {
					s.Fatal(status, err)
				}
				rig.WantState(s, s.Guard, policy.Closed)
			})
		})
	}
}

func TestOnlyProbesPassAHalfOpenCircuit(t *testing.T) {
	everyWay(t, func(s *scene) {
		cfg := presets.Default("api")
		cfg.Breaker.Probes = 3
		s.start(cfg, byPath)
		s.trip()
		time.Sleep(time.Minute)
		testkit.Spread(200, 200, func() { _, _, _ = s.get("/slow") })
		s.wantRequests(5 + 3)
		rig.WantState(s, s.Guard, policy.Closed)
	})
}

func TestWhatCallersDoIsNoFailure(t *testing.T) {
	impatient := func(path string, d time.Duration) func(*scene) {
		return func(s *scene) {
			ctx, cancel := context.WithTimeout(s.Context(), d)
			defer cancel()
			_, _, _ = s.fetch(ctx, http.MethodGet, path)
		}
	}
	cancelling := func(path string, cause error) func(*scene) {
		return func(s *scene) {
			_, _, _ = s.fetch(cancelledAfter(s.Context(), 2*time.Second, cause), http.MethodGet, path)
		}
	}
	uploading := func(body func() io.Reader, again bool) func(*scene) {
		return func(s *scene) {
			req := testkit.Request(s.Context(), s, http.MethodPut, s.server.URL+"/hang", body())
			if again {
				req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(body()), nil }
			}
			if _, err := s.Do(req); err == nil {
				s.Error("no error")
			}
		}
	}
	failing := func() io.Reader { return iotest.ErrReader(errors.New("disk failed")) }
	blocked := func() io.Reader { r, _ := io.Pipe(); return r }
	for name, call := range map[string]func(*scene){
		"cancels":                    cancelling("/hang", nil),
		"cancels with a cause":       cancelling("/hang", context.DeadlineExceeded),
		"cancels while reading":      cancelling("/stall", errors.New("shutting down")),
		"allows a millisecond":       impatient("/slow", time.Millisecond),
		"listens for a time":         impatient("/events", time.Minute),
		"body fails":                 uploading(failing, false),
		"body with GetBody fails":    uploading(failing, true),
		"body blocks":                uploading(blocked, false),
		"body with GetBody blocks":   uploading(blocked, true),
		"never reads, never closes":  func(s *scene) { s.open(s.Context(), "/200"); time.Sleep(time.Minute) },
		"sends an impossible header": func(s *scene) { _, _ = s.Do(withHeader(s, "X", "\n")) },
		"reads slowly": func(s *scene) {
			resp := s.open(s.Context(), "/200")
			defer resp.Body.Close()
			time.Sleep(time.Minute)
			if _, err := io.ReadAll(resp.Body); !errors.Is(err, policy.ErrTimeout) {
				s.Errorf("got %v", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, func(s *scene) {
				s.start(presets.Default("api"), byPath)
				for range 25 {
					call(s)
				}
				s.wantOutcomes(outcomes{ignored: 25})
				rig.WantState(s, s.Guard, policy.Closed)
			})
		})
	}
}

func withHeader(s *scene, name, value string) *http.Request {
	req := testkit.Request(s.Context(), s, http.MethodPost, s.server.URL+"/502", strings.NewReader("payload"))
	req.Header.Set(name, value)
	return req
}

func TestFiveFailuresOfAnyKindOpenTheCircuit(t *testing.T) {
	for name, test := range map[string]struct {
		path     string
		client   time.Duration // http.Client.Timeout
		took     time.Duration
		timeouts int64
	}{
		"hangs":                       {"/hang", 0, 30 * time.Second, 5},
		"body stalls":                 {"/stall", 0, 30 * time.Second, 5},
		"body is cut":                 {"/cut", 0, time.Millisecond, 0},
		"stream goes silent":          {"/dead-events", 0, 30 * time.Second, 5},
		"hangs, with Client.Timeout":  {"/hang", 10 * time.Second, 10 * time.Second, 5},
		"stalls, with Client.Timeout": {"/stall", 10 * time.Second, 10 * time.Second, 5},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, func(s *scene) {
				s.start(presets.Default("api"), byPath)
				s.Timeout = test.client
				for range 5 {
					rig.WantState(s, s.Guard, policy.Closed)
					start := time.Now()
					if _, _, err := s.get(test.path); err == nil || policy.NotSent(err) || time.Since(start) != test.took {
						s.Errorf("got %v after %v", err, time.Since(start))
					}
				}
				s.wantOutcomes(outcomes{failures: 5, timeouts: test.timeouts})
				rig.WantState(s, s.Guard, policy.Open)
			})
		})
	}
}

func TestRareFailuresOpenTheCircuitByTheTwentieth(t *testing.T) {
	everyWay(t, func(s *scene) {
		cfg := presets.Default("api")
		cfg.Breaker.Consecutive = 20
		s.start(cfg, byPath)
		for range 20 {
			time.Sleep(90 * time.Second)
			rig.WantState(s, s.Guard, policy.Closed)
			_, _, _ = s.fetch(s.Context(), http.MethodPost, "/500")
		}
		rig.WantState(s, s.Guard, policy.Open)
	})
}

func TestListenerCannotStopTheTraffic(t *testing.T) {
	for name, misbehave := range map[string]func(*scene){
		"reads the stats": func(s *scene) { s.Stats() },
		"sends a request": func(s *scene) { _, _, _ = s.get("/200") },
		"blocks":          func(s *scene) { <-s.Context().Done() },
		"panics":          func(*scene) { panic("boom") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var heard atomic.Bool
				s := &scene{T: t, server: conformance.ServeInMemory(t, conformance.HTTP1, byPath)}
				tr := rig.Transport(t, rig.NoHold(presets.Default("api")), transport.WithBase(s.server.Base),
					policy.WithListener(func(policy.Event) { heard.Store(true); misbehave(s) }))
				s.stack = stack{tr.Client(), tr.Guard()}
				start := time.Now()
				s.trip()
				time.Sleep(time.Minute)
				_, _, _ = s.get("/200")
				synctest.Wait()
				rig.WantState(s, s.Guard, policy.Closed)
				if lost := time.Since(start) - time.Minute; !heard.Load() || lost > 300*time.Millisecond {
					t.Errorf("heard %t, and callers lost %v", heard.Load(), lost)
				}
			})
		})
	}
}

func TestDeadHostLeavesOthersAlone(t *testing.T) {
	everyWay(t, func(s *scene) {
		s.start(presets.Default("api"), byPath)
		s.trip()
		if status, _, err := testkit.Fetch(s.Context(), s.Client, http.MethodGet, "http://other.test/200", ""); status != http.StatusOK {
			s.Error(status, err)
		}
		if _, _, err := testkit.Fetch(s.Context(), s.Client, http.MethodGet, "http://VENDOR.test:80/200", ""); !errors.Is(err, policy.ErrOpen) {
			s.Errorf("another spelling of the dead host got %v", err)
		}
	})
}

func TestAnErrorCountsBeforeItsBodyIsRead(t *testing.T) {
	for name, test := range map[string]struct {
		vendor holdfasttest.Behavior
		want   outcomes
	}{
		"a long 404":                         {holdfasttest.Answer(404, strings.Repeat("x", 300<<10)), outcomes{successes: 1}},
		"a stream that begins with an error": {paced(5, errorEvent, keepAlive), outcomes{failures: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg := presets.Default("api")
				cfg.Rules.Inspect = readWhole
				s := &scene{T: t, stack: merged.build(t, cfg, test.vendor)}
				resp := testkit.Open(t, s.Client, testkit.Request(t.Context(), t, http.MethodPost, rig.URL, nil))
				defer resp.Body.Close()
				s.wantOutcomes(test.want)
			})
		})
	}
}
