package transport_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestWhichTimeoutEndsACall(t *testing.T) {
	const second = time.Second
	for name, test := range map[string]struct {
		timeout  policy.Timeout
		path     string
		prefetch bool
		kind     string
		after    time.Duration
	}{
		"total":                  {policy.Timeout{Total: 9 * second, Idle: second}, "/hang", false, "total", 9 * second},
		"attempt":                {policy.Timeout{Total: 9 * second, Attempt: second}, "/hang", false, "attempt", second},
		"attempt ends at header": {policy.Timeout{Total: 9 * second, Attempt: second}, "/stall", false, "total", 9 * second},
		"idle":                   {policy.Timeout{Total: 9 * second, Idle: second}, "/stall", false, "idle", second},
		"idle while prefetching": {policy.Timeout{Total: 9 * second, Idle: second}, "/stall", true, "idle", second},
		"silent stream":          {policy.Timeout{Total: 9 * second}, "/dead-events", false, "idle", 9 * second},
		"slow stream":            {policy.Timeout{Total: 9 * second, Idle: 2 * second}, "/events", false, "idle", 2 * second},
		"long stream":            {policy.Timeout{Total: 9 * second, Stream: time.Hour}, "/events", false, "stream", time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, func(s *scene) {
				cfg := presets.Default("api")
				cfg.Timeout, cfg.Retry = test.timeout, policy.Retry{}
				if test.prefetch {
					cfg.Rules.Inspect = readWhole
				}
				s.start(cfg, byPath)
				start := time.Now()
				_, _, err := s.get(test.path)
				netErr, _ := errors.AsType[net.Error](err)
				if !errors.Is(err, policy.ErrTimeout) || !errors.Is(err, context.DeadlineExceeded) || !netErr.Timeout() ||
					!strings.Contains(err.Error(), test.kind+" timeout") || time.Since(start) != test.after {
					s.Errorf("got %v after %v", err, time.Since(start))
				}
				s.wantOutcomes(outcomes{failures: 1, timeouts: 1})
			})
		})
	}
}

func TestSlowUploadGoesOnAfterAnAttemptTimeout(t *testing.T) {
	everyWay(t, func(s *scene) {
		cfg := presets.Default("api")
		cfg.Timeout.Attempt = 2 * time.Second
		s.start(cfg, func(_ int, w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			conformance.Answer(w, http.StatusOK, string(body))
		})
		body, upload := io.Pipe()
		go func() {
			_, _ = io.WriteString(upload, "first, ")
			time.Sleep(3 * time.Second)
			_, _ = io.WriteString(upload, "second")
			upload.Close()
		}()
		resp, err := s.Do(testkit.Request(s.Context(), s, http.MethodPut, s.server.URL, body))
		if err != nil {
			s.Fatal(err)
		}
		defer resp.Body.Close()
		if got, err := io.ReadAll(resp.Body); string(got) != "first, second" {
			s.Errorf("got %q %v", got, err)
		}
		s.wantRequests(2)
	})
}

// A muteConn drops all traffic once it is told to, as a dead route does.
type muteConn struct {
	net.Conn
	mute atomic.Bool
}

func (c *muteConn) Write(p []byte) (int, error) {
	if c.mute.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestDefaultBaseLeavesASilentConnection(t *testing.T) {
	base := httpx.DefaultBase().Clone()
	synctest.Test(t, func(t *testing.T) {
		server := conformance.ServeInMemory(t, conformance.HTTP2, byPath)
		var conns diary[*muteConn]
		base.Proxy, base.Protocols = nil, server.Base.Protocols
		base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := server.Base.DialContext(ctx, network, addr)
			mutable := &muteConn{Conn: conn}
			conns.add(mutable)
			return mutable, err
		}
		k := merged.build(t, presets.Default("api"), base)
		for range 2 {
			if status, _, err := testkit.Fetch(t.Context(), k.Client, http.MethodGet, server.URL+"/200", ""); status != http.StatusOK {
				t.Fatal(status, err)
			}
			synctest.Wait()
			conns.all()[0].mute.Store(true)
		}
		if n := len(conns.all()); n != 2 {
			t.Errorf("%d connections", n)
		}
	})
}

func TestAnAttemptsDeadlineCountsFromWhenItsBodyIsReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Timeout.Attempt = time.Second
		var left []time.Duration
		tr := rig.Transport(t, cfg, transport.WithBase(testkit.Func(func(req *http.Request) (*http.Response, error) {
			deadline, _ := req.Context().Deadline()
			if left = append(left, time.Until(deadline)); len(left) == 1 {
				return testkit.Reply(http.StatusServiceUnavailable, ""), nil
			}
			return testkit.Reply(http.StatusOK, ""), nil
		})))
		req := testkit.Request(t.Context(), t, http.MethodPut, rig.URL, strings.NewReader("payload"))
		req.GetBody = func() (io.ReadCloser, error) {
			time.Sleep(2 * time.Second)
			return io.NopCloser(strings.NewReader("payload")), nil
		}
		if testkit.Do(tr.Client(), req); len(left) != 2 || left[1] != time.Second {
			t.Errorf("the attempts had %v", left)
		}
	})
}
