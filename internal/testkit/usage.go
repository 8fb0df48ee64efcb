package testkit

import (
	"runtime"
	"strings"
)

// LiveHeap returns the bytes that are reachable now.
func LiveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first only ages what sync.Pool holds
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc) //nolint:gosec // no heap is that large
}

// HeapGrowth returns how far the heap is above before, once it has had time to fall within limit.
// The runtime keeps a stopped timer, and so its call, until those that are due sooner have run.
func HeapGrowth(before, limit int64) (grown int64) {
	Eventually(func() bool {
		grown = LiveHeap() - before
		return grown <= limit
	})
	return grown
}

// Goroutines returns the stack of every goroutine, by its id.
func Goroutines() map[string]string {
	dump := make([]byte, 64<<10)
	n := runtime.Stack(dump, true)
	for ; n == len(dump); n = runtime.Stack(dump, true) {
		dump = make([]byte, 2*n)
	}
	stacks := map[string]string{}
	for stack := range strings.SplitSeq(string(dump[:n]), "\n\n") {
		id, _, _ := strings.Cut(strings.TrimPrefix(stack, "goroutine "), " ")
		stacks[id] = stack
	}
	return stacks
}
