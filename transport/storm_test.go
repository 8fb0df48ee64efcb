package transport_test

import (
	"flag"
	"log/slog"
	"net/http"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/internal/testkit/storm"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

var (
	firstStorm = flag.Uint64("first-storm", 1, "the seed of the first storm")
	storms     = flag.Uint64("storms", 100, "how many storms to play; 1 prints the kit's log")
)

func TestStormsDoNoHarm(t *testing.T) {
	holdfast := func(preset transport.Config, vendor http.RoundTripper) http.RoundTripper {
		if *storms == 1 {
			return rig.Transport(t, preset, transport.WithBase(vendor), policy.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil))))
		}
		return rig.Transport(t, preset, transport.WithBase(vendor))
	}
	var ours, bare, oursBrief, bareBrief storm.Cost
	harmed := uint64(0)
	for seed := range *storms {
		s := storm.Draw(*firstStorm + seed)
		with, without := s.Play(t, holdfast), s.Play(t, storm.NoLibrary)
		ours.Add(with)
		bare.Add(without)
		if s.Brief() {
			oursBrief.Add(with)
			bareBrief.Add(without)
		}
		if harm := with.Harm(without); harm != "" {
			harmed++
			t.Logf("%v\n%s: %+v\nwith no library: %+v", s, harm, with, without)
		}
	}
	t.Logf("harm in %d\n%+v\nwith no library: %+v\nlost in brief storms: %d, and %d", harmed, ours, bare, oursBrief.Lost, bareBrief.Lost)
	if harmed > *storms/50 || ours.Duplicates > 0 {
		t.Error("more than one storm in 50 did harm, or one duplicated a write")
	}
	if oursBrief.Lost > bareBrief.Lost*2/5 {
		t.Error("brief storms lost more than two fifths of what they do with no library")
	}
	if ours.Wasted > bare.Wasted {
		t.Error("more requests were wasted than with no library")
	}
}
