package bench

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

var (
	withPeers = flag.Bool("peers", false, "play the outages against the other libraries too")
	update    = flag.Bool("update", false, "write holdfast's figures for the outages into the docs")
)

const (
	manual = "../../docs/performance.md"
	readme = "../../README.md" // has some of the manual's rows
)

var raceDetector bool

func (c cost) String() string {
	text := fmt.Sprintf("%d / %d / %.0f", c.lost, c.Wasted, c.waited.Seconds())
	if c.Duplicates > 0 {
		text += fmt.Sprintf(", **%d twice**", c.Duplicates)
	}
	return text
}

// TestOutages prints the table of outages, and holds the docs to holdfast's column.
func TestOutages(t *testing.T) {
	if raceDetector {
		t.Skip("the outages take minutes under the race detector")
	}
	rows := make([]string, len(outages))
	t.Cleanup(func() { t.Log(strings.Join(rows, "")) })
	for i, o := range outages {
		t.Run(o.name, func(t *testing.T) {
			runs := seeds
			if o.erratic {
				runs = 5 * seeds
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // or the figures would depend on the machine
			} else if !*update {
				t.Parallel()
			}
			ours := o.meanCost(t, withHoldfast, runs)
			if rows[i] = fmt.Sprintf("\n| %s | %v |", o.name, ours); *withPeers {
				retryable, first := o.atItsBest(t, func(s tuning) library { return s.retryablehttp })
				failsafe, second := o.atItsBest(t, func(s tuning) library { return s.failsafe })
				rows[i] += fmt.Sprintf(" %v | %v (%s) | %v (%s) |", o.meanCost(t, withNoLibrary, seeds), retryable, first, failsafe, second)
			}
			if ours.Duplicates > 0 {
				t.Fatalf("%d writes took effect twice", ours.Duplicates)
			}
			if o.checkPage(t, readme, ours); !o.checkPage(t, manual, ours) {
				t.Error("the manual has no such row")
			}
		})
	}
}

// checkPage compares ours with the first cell of o's row, and reports whether there is one.
func (o outage) checkPage(t *testing.T, path string, ours cost) bool {
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	row := regexp.MustCompile(`(\| ` + regexp.QuoteMeta(o.name) + ` \| )(\d+) / (\d+) / (\d+)`)
	match := row.FindStringSubmatch(string(page))
	if match == nil {
		return false
	}
	if *update {
		if err := os.WriteFile(path, row.ReplaceAll(page, []byte("${1}"+ours.String())), 0o600); err != nil {
			t.Fatal(err)
		}
		return true
	}
	percents := []int{10, 10, 25}
	for i, measured := range []int{ours.lost, ours.Wasted, int(ours.waited.Seconds())} {
		if stated, _ := strconv.Atoi(match[2+i]); !o.agrees(measured, stated, percents[i]) {
			t.Errorf("measured %v, but %s says %s; -update rewrites it", ours, path, match[0])
			break
		}
	}
	return true
}

// agrees allows so many per cent for the jitter in holdfast's waits, which takes no seed.
// The manual states these margins.
func (o outage) agrees(measured, stated, percent int) bool {
	switch {
	case o.erratic:
		return near(measured, stated, 5+stated*3/4)
	case stated == 0:
		return measured == 0
	}
	return near(measured, stated, 3+stated*percent/100)
}

func near(got, want, margin int) bool { return max(got-want, want-got) <= margin }
