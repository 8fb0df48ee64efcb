//go:build unix

package outbox

import (
	"context"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
)

// A process is stopped at a random moment of a burst, and goes on once others have taken over.
func TestFreezes(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes about 20 s")
	}
	onBothStores(t, func(t *testing.T, store, schema string) {
		const timeout, lease = time.Second, 1500 * time.Millisecond
		v, arrived := startStrictVendor(t, timeout), make(chan bool, 1)
		v.setWeather(func(*http.Request) fault {
			select {
			case arrived <- true:
			default:
			}
			return fault{then: func() { time.Sleep(rand.N(10 * time.Millisecond)) }}
		})
		f := startFleet(t, setup{Store: store, Schema: schema, Vendor: v.addr, Timeout: timeout, AskAfter: 100 * time.Millisecond}, 2)

		f.enqueue(1) // a payment is repeated only once its kind has been seen to use keys
		await(t, "the first payment", func() bool { return stats(t, f.payments).Waiting == 0 })

		// It has a goroutine of its own, since a frozen process may hold SQLite's lock.
		ctx, stop := context.WithCancel(t.Context())
		var rescuer sync.WaitGroup
		defer rescuer.Wait()
		defer stop()
		rescuer.Go(func() {
			for testkit.Sleep(ctx, 50*time.Millisecond) == nil {
				rescue(t, f.box, lease)
			}
		})
		for round := 0; round < *stops || (round < *stops+20 && count(t, f.box, "attempt > 1") == 0); round++ {
			f.burst(40)
			select {
			case <-arrived:
			default:
			}
			select {
			case <-arrived:
			case <-time.After(time.Second):
			}
			time.Sleep(rand.N(20 * time.Millisecond))
			victim := f.children[rand.N(2)].Process
			must(t, victim.Signal(syscall.SIGSTOP))
			time.Sleep(lease + 200*time.Millisecond + rand.N(800*time.Millisecond))
			must(t, victim.Signal(syscall.SIGCONT))
		}
		f.wantEachOnce(v)
	})
}

// burst is enqueue for messages that all become due at once, so that every worker is busy.
func (f *fleet) burst(each int) {
	f.enqueue(each, Aside(Failed, "not yet"))
	must(f.t, f.box.db.exec(f.t.Context(), `UPDATE {jobs} SET state = CASE WHEN state = 'pending' THEN state ELSE 'available' END,
		scheduled_at = {now} WHERE attempted_at IS NULL AND `+whereAside))
}

// It stops the whole test process, so it is not parallel.
func TestAFreezeDoesNotUseUpTheGrace(t *testing.T) {
	b := &Box{cfg: Config{Timeout: 8 * time.Second}} // a grace of 1 s
	err := b.contain(t.Context(), 0, func(context.Context) error {
		time.Sleep(10 * time.Millisecond)
		err := exec.Command("sh", "-c", "kill -STOP $PPID; sleep 1.1; kill -CONT $PPID").Run()
		time.Sleep(10 * time.Millisecond)
		return err
	})
	must(t, err)
}
