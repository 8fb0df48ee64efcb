//go:build unix

// Package nginx_test puts the kit, and a client with no library, behind a real proxy that is in trouble.
package nginx_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const calls, gap = 300, 10 * time.Millisecond

// A ledger counts how often the backends have carried out each write.
type ledger struct {
	mu     sync.Mutex
	writes map[string]int
}

// backend starts a server that carries requests out, and then answers with status.
func (l *ledger) backend(t *testing.T, status int) (address string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		l.mu.Lock()
		l.writes[string(body)]++
		l.mu.Unlock()
		time.Sleep(20 * time.Millisecond)
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// A caller makes calls of which a third are writes that are not safe to repeat.
type caller struct {
	name   string
	client *http.Client
	lost   atomic.Int64
	unsent sync.Map // the writes that were said to have had no effect
}

func (c *caller) call(t *testing.T, n int) {
	req := testkit.Request(t.Context(), t, http.MethodGet, "http://vendor.test/items/"+strconv.Itoa(n), nil)
	write := c.name + strconv.Itoa(n)
	if n%3 == 0 {
		req = testkit.Request(t.Context(), t, http.MethodPost, "http://vendor.test/orders", strings.NewReader(write))
	}
	req.Header.Set("X-Client", c.name)
	got := testkit.Do(c.client, req)
	if got.Err != nil || got.Resp.StatusCode != http.StatusOK {
		c.lost.Add(1)
	}
	if policy.NotSent(got.Err) {
		c.unsent.Store(write, true)
	}
}

func TestBehindNginx(t *testing.T) {
	for name, test := range map[string]struct {
		directives string
		statuses   []int
		trouble    func(*proxy)
		// Each reload closes idle connections. A write that crosses that is lost, to whichever client made it.
		crossings int64
	}{
		"reloads": {statuses: []int{200}, crossings: 5, trouble: func(p *proxy) {
			for range 5 {
				p.reload()
				time.Sleep(300 * time.Millisecond)
			}
		}},
		"a restart": {statuses: []int{200}, trouble: func(p *proxy) {
			p.stop()
			time.Sleep(time.Second)
			p.start()
		}},
		"one bad backend": {statuses: []int{200, 200, 200, 200, 502}},
		"limit_req":       {statuses: []int{200}, directives: "limit_req zone=clients burst=10 nodelay;"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := &ledger{writes: map[string]int{}}
			var backends []string
			for _, status := range test.statuses {
				backends = append(backends, l.backend(t, status))
			}
			p := startProxy(t, test.directives, backends...)
			ours := &caller{name: "holdfast", client: rig.Transport(t, presets.Default("api"), transport.WithBase(p.base())).Client()}
			bare := &caller{name: "bare", client: &http.Client{Transport: p.base(), Timeout: 30 * time.Second}}
			var callers sync.WaitGroup
			callers.Go(func() {
				for n := range calls {
					callers.Go(func() { ours.call(t, n) })
					callers.Go(func() { bare.call(t, n) })
					time.Sleep(gap)
				}
			})
			if test.trouble != nil {
				time.Sleep(calls * gap / 4)
				test.trouble(p)
			}
			callers.Wait()

			t.Logf("of %d calls, %d were lost, and %d with no library", calls, ours.lost.Load(), bare.lost.Load())
			if ours.lost.Load() > bare.lost.Load()+test.crossings {
				t.Error("that is more")
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			for write, times := range l.writes {
				_, unsent := ours.unsent.Load(write)
				if write != "" && (times > 1 || unsent) {
					t.Errorf("%s was carried out %d times; NotSent is %t", write, times, unsent)
				}
			}
		})
	}
}
