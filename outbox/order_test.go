package outbox

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/holdfast/holdfast/internal/testkit"
)

var behind = flag.Int("behind", 5000, "messages behind the dead key of TestADeadKeyCostsNothing")

func TestInOrderAcrossBoxes(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		const lines, each = 12, 15
		var next, busy [lines]atomic.Int64
		kind := Kind[[2]int]{Send: func(_ context.Context, m [2]int) error {
			line, n := m[0], int64(m[1])
			defer busy[line].Add(-1)
			if others := busy[line].Add(1) - 1; others > 0 || next[line].Load() != n {
				t.Errorf("line %d got %d beside %d others, want %d alone", line, n, others, next[line].Load())
			}
			time.Sleep(rand.N(3 * time.Millisecond))
			if rand.N(5) == 0 {
				return NotYet(errors.New("busy"))
			}
			next[line].Add(1)
			return nil
		}}
		var queues [3]*Queue[[2]int]
		for i := range queues {
			queues[i] = register(t, open(quick()), kind)
			must(t, queues[i].box.Start(t.Context()))
		}
		var wg sync.WaitGroup
		for line := range lines {
			wg.Go(func() {
				for n := range each {
					enqueue(t, queues[rand.N(3)], [2]int{line, n}, InOrder(fmt.Sprint("key\x00,:", line)))
					time.Sleep(rand.N(20 * time.Millisecond)) // so that a line often runs dry
				}
			})
		}
		wg.Wait()
		wantFate(t, queues[0], "")
		for line := range lines {
			testkit.Equal(t, "sent", next[line].Load(), each)
		}
	})
}

func TestAMessageThatIsSetAsideHoldsItsLine(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		v := startVendor(t)
		q := register(t, open(quick()), text.kind(newSDKs(v.addr, once), false))
		must(t, q.box.Start(t.Context()))
		for name, c := range map[string]struct {
			end  func(context.Context, int64) error
			want string
		}{
			"resent": {q.Resend, "other first second"}, "dropped": {q.Drop, "other second"}, "delivered": {q.MarkDelivered, "other second"},
			"deleted in River": {func(ctx context.Context, id int64) error {
				return q.box.db.exec(ctx, "DELETE FROM {jobs} WHERE id = $1", id)
			}, "other second"},
		} {
			v.mu.Lock()
			v.script, v.acted = []fault{{status: 400}}, nil
			v.mu.Unlock()
			first, second := enqueue(t, q, "first", InOrder(name)), enqueue(t, q, "second", InOrder(name))
			await(t, "a refusal", func() bool { return stats(t, q).SetAside == 1 })
			enqueue(t, q, "other", InOrder("other"))
			await(t, "the other line", func() bool { return stats(t, q).Waiting == 1 })
			if m := all(t, q.Waiting(t.Context()))[0]; m.ID != second || m.Behind != first || m.Detail != fmt.Sprint("it is in line behind message ", first) {
				t.Errorf("%s: waiting is %+v", name, m)
			}
			must(t, c.end(t.Context(), first))
			wantFate(t, q, "")
			testkit.Equal(t, name, v.order(), c.want)
		}
	})
}

func TestAnExpiredMessageLeavesItsLineUntilItIsResent(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		v := startVendor(t)
		q := register(t, open(quick()), text.kind(newSDKs(v.addr, once), false))
		expired := enqueue(t, q, "expired", InOrder("k"), Expires(time.Now()))
		enqueue(t, q, "imported", InOrder("k"), Aside(Failed, ""))
		enqueue(t, q, "a", InOrder("k"))
		if aside := settle(t, q); len(aside) != 2 || aside[0].ID != expired || aside[0].Reason != Expired {
			t.Fatalf("set aside %+v", aside)
		}

		v.setScript(fault{status: 400})
		b := enqueue(t, q, "b", InOrder("k"))
		enqueue(t, q, "c", InOrder("k"))
		await(t, "a refusal", func() bool { return stats(t, q).SetAside == 3 })
		_, err := q.ResendAll(t.Context(), func(m Message[string]) bool { return m.ID != b })
		must(t, errors.Join(err, q.Resend(t.Context(), b)))
		wantFate(t, q, "")
		testkit.Equal(t, "the order", v.order(), "a b expired imported c")
	})
}

func TestOrderIsOfOneKindAndKeepsDuplicatesOut(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		v, b := startVendor(t), open(quick())
		stuck := register(t, b, Kind[int]{Name: "stuck", Send: func(context.Context, int) error { return Reject(errors.New("no")) }})
		q := register(t, b, text.kind(newSDKs(v.addr, once), false))
		enqueue(t, stuck, 1, InOrder("k"))
		enqueue(t, q, "a", InOrder("k"), Key("a"))
		id := enqueue(t, q, "b", InOrder("k"), Key("b"))
		testkit.Equal(t, "the ID of a duplicate", enqueue(t, q, "b", InOrder("k"), Key("b")), id)
		enqueue(t, q, "a", InOrder("another"), Key("a"))
		wantFate(t, q, "")
		testkit.Equal(t, "the order", v.order(), "a b")
	})
}

func TestTransactionsThatOverlapNeitherBlockNorStrand(t *testing.T) {
	t.Parallel()
	v, pool := startVendor(t), postgresPool(t)
	q := register(t, newPostgres(t)(quick()), text.kind(newSDKs(v.addr, once), false))
	var txs []pgx.Tx
	for _, name := range []string{"slow", "undone", "quick"} {
		tx, err := pool.Begin(t.Context())
		must(t, err)
		defer tx.Rollback(context.Background()) //nolint:errcheck // it fails after a commit
		for n := range 2 {
			_, err = q.EnqueueTx(t.Context(), tx, fmt.Sprint(name, n), InOrder("k"))
			must(t, err)
		}
		txs = append(txs, tx)
	}
	must(t, errors.Join(txs[1].Rollback(t.Context()), txs[2].Commit(t.Context())))
	wantFate(t, q, "")
	time.Sleep(100 * time.Millisecond) // so that only the sweep can find the last
	must(t, txs[0].Commit(t.Context()))
	wantFate(t, q, "")
	testkit.Equal(t, "the order", v.order(), "quick0 quick1 slow0 slow1")
}

func TestADeadKeyCostsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		var deadRuns atomic.Int64
		q := register(t, open(quick()), Kind[int]{Send: func(_ context.Context, n int) error {
			if n > 0 {
				deadRuns.Add(1)
			}
			if n >= 0 {
				return NotYet(errors.New("dead"))
			}
			return nil
		}})
		must(t, q.box.Start(t.Context()))
		// The least of several tries is what the work costs, whatever else the machine is doing.
		measure := func() (drain, sweep time.Duration) {
			drain, sweep = time.Hour, time.Hour
			for try := range 3 {
				done, began := count(t, q.box, "state = 'completed'"), time.Now()
				insertMany(t, q, 400, func(n int) (int, string) { return -1, fmt.Sprint(n % 100) })
				await(t, "the live keys", func() bool { return count(t, q.box, "state = 'completed'") == done+400 })
				drain = min(drain, time.Since(began))
				if try == 0 { // the planner must do well without statistics, and with them
					must(t, q.box.db.exec(t.Context(), "ANALYZE {jobs}"))
				}
			}
			for range 50 {
				began := time.Now()
				_, err := q.box.db.sweep(t.Context())
				must(t, err)
				sweep = min(sweep, time.Since(began))
				time.Sleep(4 * time.Millisecond) // or one busy moment could spoil every try
			}
			return drain, sweep
		}
		insertMany(t, q, 2, func(n int) (int, string) { return n, "dead" })
		drainBefore, sweepBefore := measure()
		insertMany(t, q, *behind, func(int) (int, string) { return 1, "dead" })
		drainAfter, sweepAfter := measure()
		t.Logf("with %d more behind a dead key, 400 others took %v, not %v, and a sweep %v, not %v", *behind, drainAfter, drainBefore, sweepAfter, sweepBefore)
		if sweepAfter > 4*sweepBefore {
			t.Error("a sweep reads the whole line")
		}
		testkit.Equal(t, "runs of those behind", deadRuns.Load(), 0)
		began := time.Now()
		kinds, err := q.box.Kinds(t.Context())
		must(t, err)
		counted := time.Now()
		testkit.Equal(t, "listed", len(all(t, q.Waiting(t.Context()))), kinds["test"].Waiting)
		t.Logf("to count them took %v, and to list them %v", counted.Sub(began), time.Since(counted))
		testkit.Equal(t, "never fetched", count(t, q.box, "state = 'pending' AND attempted_at IS NULL"), *behind+1)
	})
}

// insertMany stores messages as a user of Queue.Job does.
func insertMany(t *testing.T, q *Queue[int], total int, message func(n int) (args int, key string)) {
	client := q.box.store.(interface {
		InsertManyFast(context.Context, []river.InsertManyParams) (int, error)
	})
	var jobs []river.InsertManyParams
	for n := range total {
		args, key := message(n)
		job, err := q.Job(args, InOrder(key))
		must(t, err)
		jobs = append(jobs, job)
		if len(jobs) == 1000 || n == total-1 {
			_, err = client.InsertManyFast(t.Context(), jobs)
			must(t, err)
			jobs = nil
		}
	}
}
