package policy

import (
	"testing"

	"github.com/holdfast/holdfast/internal/circuit"
)

func TestEachCounterReachesItsField(t *testing.T) {
	var n circuit.Counts
	for i := range n {
		n[i] = int64(i + 1)
	}
	want := Counters{
		Fires: n[circuit.Fires], Successes: n[circuit.Successes], Failures: n[circuit.Failures], Ignored: n[circuit.Ignored],
		Rejects: n[circuit.Rejects], Timeouts: n[circuit.Timeouts], Retries: n[circuit.Retries], RetriesDenied: n[circuit.RetriesDenied],
		RetriesHeld: n[circuit.RetriesHeld], Hedges: n[circuit.Hedges], Limited: n[circuit.Limited], Fallbacks: n[circuit.Fallbacks],
		Held: n[circuit.Held], Slow: n[circuit.Slow], Saved: n[circuit.Saved], Lost: n[circuit.Lost],
		RejectsSucceeded: n[circuit.RejectsSucceeded], FailureRate: "60.00%",
	}
	if got := publicCounters(n); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
