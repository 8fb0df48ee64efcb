package testkit

import (
	"runtime"
	"time"
)

// LiveHeap returns the bytes that are reachable now.
func LiveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first only ages what sync.Pool holds
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc) //nolint:gosec // no heap is that large
}

// Eventually reports whether ok becomes true within ten seconds.
func Eventually(ok func() bool) bool {
	for deadline := time.Now().Add(10 * time.Second); !ok(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
