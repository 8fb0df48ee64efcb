package bench

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit/storm"
	"github.com/holdfast/holdfast/transport"
)

// TestStorms prints the table of storms. Package transport's tests hold holdfast to its bounds.
func TestStorms(t *testing.T) {
	if !*withPeers {
		t.Skip("it needs -peers")
	}
	peer := func(build library) storm.Library {
		return func(preset transport.Config, vendor http.RoundTripper) http.RoundTripper {
			return build(t, outage{preset: func() transport.Config { return preset }}, vendor)
		}
	}
	const count = 300
	var bare [count]storm.Cost
	var table strings.Builder
	table.WriteString("\n| | Storms that did harm | Calls lost | Lost in storms under 30 s | Requests wasted | Writes doubled |")
	for row, contender := range []struct {
		name    string
		library storm.Library
	}{
		{"No library", storm.NoLibrary},
		{"holdfast", peer(withHoldfast)},
		{"holdfast, with early probes", func(preset transport.Config, vendor http.RoundTripper) http.RoundTripper {
			preset.Breaker.FirstReset = min(time.Second, preset.Breaker.Reset)
			return newHoldfast(t, preset, vendor, nil)
		}},
		{"go-retryablehttp", peer(tunings[0].retryablehttp)},
		{"go-retryablehttp with gobreaker", peer(tunings[1].retryablehttp)},
		{"failsafe-go", peer(tunings[0].failsafe)},
		{"failsafe-go with its breaker", peer(tunings[1].failsafe)},
	} {
		var all, brief storm.Cost
		harmed := 0
		for i := range uint64(count) {
			s := storm.Draw(1 + i)
			cost := s.Play(t, contender.library)
			if row == 0 {
				bare[i] = cost
			}
			all.Add(cost)
			if s.Brief() {
				brief.Add(cost)
			}
			if cost.Harm(bare[i]) != "" {
				harmed++
			}
		}
		fmt.Fprintf(&table, "\n| %s | %d | %d | %d | %d | %d |", contender.name, harmed, all.Lost, brief.Lost, all.Wasted, all.Duplicates)
	}
	t.Logf("%s", &table)
}
