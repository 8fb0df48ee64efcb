// Soak sends a long run of calls through the kit to faulty servers on loopback.
// It exits with status 1 if a write takes effect twice, a body arrives changed, a
// call outlives its timeout, the counters do not add up, or goroutines,
// descriptors or heap are left behind.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
)

// heapSlack allows for what the runtime keeps of goroutines that have ended.
const heapSlack = 4 << 20

func main() {
	calls := flag.Int("calls", 1_000_000, "how many calls to make")
	goroutines := flag.Int("goroutines", 256, "how many callers make them")
	seed := flag.Uint64("seed", 1, "picks the calls and the faults")
	limit := flag.Duration("limit", 20*time.Minute, "fail if the run takes longer")
	flag.Parse()
	if *calls < 1 || *goroutines < 1 || *limit <= 0 {
		fail("-calls, -goroutines and -limit must be more than zero")
	}
	time.AfterFunc(*limit, func() { fail("not finished after %v", *limit) })

	l := newLedger(*calls, *seed)
	// It outlasts the run, so that a call which stays hooked to it shows in the heap.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	before, start := measure(), time.Now()
	if err := run(ctx, l, *goroutines); err != nil {
		fail("%v", err)
	}
	fmt.Printf("%d calls from %d goroutines in %v\n", *calls, *goroutines, time.Since(start).Round(time.Second))
	var after usage
	if !testkit.Eventually(func() bool { after = measure(); return after.within(before) }) {
		l.violate("something was left behind")
	}
	fmt.Printf("before: %v\nafter:  %v\n", before, after)
	if l.audit(); l.violations.Load() > 0 {
		fail("%d violations", l.violations.Load())
	}
	fmt.Println("no violations")
}

func fail(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "soak: "+format+"\n", args...)
	os.Exit(1)
}

func run(ctx context.Context, l *ledger, goroutines int) error {
	lanes, stop, err := openLanes(l)
	if err != nil {
		return err
	}
	defer stop()
	var next atomic.Int64
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(func() {
			for id := int(next.Add(1)) - 1; id < len(l.entries); id = int(next.Add(1)) - 1 {
				lanes[id%len(lanes)].call(ctx, l, id)
			}
		})
	}
	wg.Wait()
	var held int64
	for _, lane := range lanes {
		lane.report(l)
		held += lane.kit.Stats().Held
	}
	if held == 0 && len(l.entries) >= outageEvery {
		l.violate("no call waited for an outage")
	}
	return nil
}

type usage struct {
	goroutines, descriptors int
	heap                    int64
}

func measure() usage {
	descriptors, err := os.ReadDir("/dev/fd")
	if err != nil {
		fail("cannot count descriptors: %v", err)
	}
	return usage{goroutines: runtime.NumGoroutine(), descriptors: len(descriptors), heap: testkit.LiveHeap()}
}

func (u usage) within(baseline usage) bool {
	return u.goroutines <= baseline.goroutines && u.descriptors <= baseline.descriptors && u.heap <= baseline.heap+heapSlack
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %d KiB of heap", u.goroutines, u.descriptors, u.heap>>10)
}
