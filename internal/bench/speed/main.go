// Speed runs the benchmarks of this module and prints each library's added time:
// the median, over the rounds, of its time less the bare base's. benchstat then
// shows the spread, and the table of behaviour follows.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
)

const (
	benchmarks = "github.com/holdfast/holdfast/internal/bench"
	benchstat  = "golang.org/x/perf/cmd/benchstat@v0.0.0-20260908200009-22c9c6c9d4da"
)

func main() {
	rows := flag.String("rows", ".", "regular expression for the rows to run")
	rounds := flag.Int("rounds", 20, "how often to run each benchmark")
	each := flag.String("time", "150ms", "how long to run each benchmark in a round")
	flag.Parse()

	// Rounds are interleaved so that a machine that drifts affects all alike.
	var results bytes.Buffer
	for round := range *rounds {
		log.Printf("round %d of %d", round+1, *rounds)
		for _, group := range []struct{ name, cpus string }{{"Call|Answer|Refusal|Hosts|Do|SDK|Feature", "1"}, {"Parallel.*", "2"}} {
			run := goCommand("test", benchmarks, "-run=^$", "-bench=^Benchmark("+group.name+")/"+*rows, "-cpu="+group.cpus, "-benchtime="+*each)
			if run.Stdout = &results; run.Run() != nil {
				log.Fatalf("the benchmarks failed:\n%s", &results)
			}
		}
	}
	printAdded(results.String())

	stat := goCommand("run", benchstat, "-col=/lib", "-row=/row", "-filter=.unit:sec/op", "-")
	stat.Stdin, stat.Stdout = &results, os.Stdout
	if err := stat.Run(); err != nil {
		log.Fatal(err)
	}
	behaviour := goCommand("test", benchmarks, "-run=^TestBehaviour$", "-count=1", "-v")
	if behaviour.Stdout = os.Stdout; behaviour.Run() != nil {
		os.Exit(1)
	}
}

func goCommand(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...) //nolint:gosec // the arguments are the user's own
	cmd.Stderr = os.Stderr
	return cmd
}

var resultLine = regexp.MustCompile(`row=(\S+)/lib=([a-z]+)\S*\s+\d+\s+([\d.]+) ns/op.*\s(\d+) allocs/op`)

type cell struct{ row, lib string }

type samples map[cell][]float64

func (s samples) add(c cell, text string) {
	value, _ := strconv.ParseFloat(text, 64) // resultLine matched a number
	s[c] = append(s[c], value)
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	values = slices.Sorted(slices.Values(values))
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// added subtracts round by round, since the machine changes least within one.
func (s samples) added(c cell) float64 {
	differences := slices.Clone(s[c])
	for round, bare := range s[cell{c.row, "bare"}] {
		differences[round] -= bare
	}
	return median(differences)
}

func printAdded(results string) {
	var rows []string
	times, allocs := samples{}, samples{}
	for _, m := range resultLine.FindAllStringSubmatch(results, -1) {
		if !slices.Contains(rows, m[1]) {
			rows = append(rows, m[1])
		}
		times.add(cell{m[1], m[2]}, m[3])
		allocs.add(cell{m[1], m[2]}, m[4])
	}
	fmt.Println("| Row | Bare, µs | holdfast | retryablehttp | failsafe-go | Of the best peer |\n|---|--:|--:|--:|--:|--:|")
	for _, row := range rows {
		fmt.Printf("| %s | %.2f |", row, median(times[cell{row, "bare"}])/1000)
		var added []float64
		for _, lib := range []string{"holdfast", "retryablehttp", "failsafe"} {
			added = append(added, times.added(cell{row, lib}))
			fmt.Printf(" %.2f (%.0f) |", times.added(cell{row, lib})/1000, allocs.added(cell{row, lib}))
		}
		fmt.Printf(" %.2f× |\n", added[0]/slices.Min(added[1:]))
	}
	fmt.Println()
}
