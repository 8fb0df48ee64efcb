package outbox

import (
	"context"
	"errors"
	"net"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/writecheck"
)

var errLate = errors.New("outbox: the run's time was over")

// A lease is one run's right to a message. It counts from when River claimed the message, since
// that is when others start to count towards taking it over. A process may have been frozen at
// any point since, and its timers fire only some time after it thaws. So it reads the clock.
type lease struct {
	claimed time.Time // by the database's clock
	began   time.Time // monotonic, for a clock that is set back
	cfg     *Config

	// returned says that Send or Ask has. What still uses the values of its context is no part of the run.
	returned atomic.Bool

	mu    sync.Mutex
	conns []net.Conn // that the run's requests were given
}

// left returns how much of Config.Timeout remains.
func (l *lease) left() time.Duration {
	return l.cfg.Timeout - max(time.Since(l.claimed), time.Since(l.began))
}

// lapsed reports whether the run has gone on for longer than any does in a live process.
func (l *lease) lapsed() bool { return l.left() < -2*l.cfg.grace() }

// guard stops a request that was frozen after its check, while it queued or connected. net/http
// calls these hooks just before it flushes a request. A hook cannot fail one, so it hangs up.
// A freeze can still come between the last hook and the flush, so the body has a check of its own.
func (l *lease) guard(ctx context.Context) context.Context {
	ctx = writecheck.BeforeBody(ctx, func() error {
		if l.lapsed() && !l.returned.Load() {
			return errLate
		}
		return nil
	})
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) {
			if l.returned.Load() {
				return
			}
			l.mu.Lock()
			l.conns = append(l.conns, info.Conn)
			l.mu.Unlock()
			l.hangUpIfLapsed()
		},
		WroteHeaders: l.hangUpIfLapsed,
		WroteRequest: func(httptrace.WroteRequestInfo) { l.hangUpIfLapsed() },
	})
}

func (l *lease) hangUpIfLapsed() {
	if !l.lapsed() || l.returned.Load() {
		return
	}
	l.mu.Lock()
	conns := l.conns
	l.mu.Unlock()
	for _, conn := range conns {
		if conn != nil { // a mock may have none
			_ = conn.Close()
		}
	}
}
