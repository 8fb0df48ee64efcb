package testkit

import (
	"runtime"
)

// LiveHeap returns the bytes that are reachable now.
func LiveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first only ages what sync.Pool holds
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc) //nolint:gosec // no heap is that large
}
