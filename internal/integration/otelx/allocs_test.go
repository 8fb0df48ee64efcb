//go:build !race

package otelx_test

import "testing"

func TestAllocations(t *testing.T) {
	off := testing.AllocsPerRun(200, setups[0].post(t, stub{}))
	for _, s := range setups[1:] {
		if added := testing.AllocsPerRun(200, s.post(t, stub{})) - off; added > s.allocs {
			t.Errorf("%s adds %v allocations to a call, want at most %v", s.name, added, s.allocs)
		}
	}
}
