package bench

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

var (
	full      = flag.Bool("full", false, "play the outages")
	withPeers = flag.Bool("peers", false, "play the outages and storms, against the other libraries too")
)

func (c cost) String() string {
	text := fmt.Sprintf("%d / %d", c.lost, c.Wasted)
	if c.Duplicates > 0 {
		text += fmt.Sprintf(", **%d twice**", c.Duplicates)
	}
	return text
}

// TestOutages prints the table of outages, and holds holdfast to each row's bounds.
func TestOutages(t *testing.T) {
	if !*full && !*withPeers {
		t.Skip("it needs -full or -peers")
	}
	// With more, the figures would depend on the order in which a machine wakes goroutines.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var table strings.Builder
	for _, o := range outages {
		ours := o.meanCost(t, withHoldfast, seeds)
		fmt.Fprintf(&table, "\n| %s | %v |", o.name, ours)
		if *withPeers {
			retryable, first := o.atItsBest(t, func(s tuning) library { return s.retryablehttp })
			failsafe, second := o.atItsBest(t, func(s tuning) library { return s.failsafe })
			fmt.Fprintf(&table, " %v | %v (%s) | %v (%s) |", o.meanCost(t, withNoLibrary, seeds), retryable, first, failsafe, second)
		}
		if ours.Duplicates > 0 || ours.lost > o.mostLost || ours.Wasted > o.mostWasted {
			t.Errorf("%s: %v, want at most %d / %d", o.name, ours, o.mostLost, o.mostWasted)
		}
	}
	t.Log(table.String())
}
