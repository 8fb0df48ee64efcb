package circuit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// FileForce is the circuits that a policy file keeps open. It is kept apart from
// the manual settings, so that neither lifts the other and no store holds it.
type FileForce struct {
	All  bool
	Keys []string

	spellings map[string]bool // each key as it is, by foldKey, and by urlKey
}

func (f FileForce) String() string {
	if f.All || len(f.Keys) == 0 {
		return fmt.Sprint(f.All)
	}
	shown := slices.Clone(f.Keys)
	for i, key := range shown {
		if host, _, hasPath := strings.Cut(key, "/"); hasPath && strings.ContainsAny(host, ".:") && !strings.Contains(host, " ") {
			shown[i] = urlKey(foldKey(key))
		}
	}
	return fmt.Sprintf("%.1000s", fmt.Sprintf("%q", shown))
}

// SetFileForce replaces the circuits that the policy file keeps open.
func (g *Guard) SetFileForce(f FileForce) {
	f.Keys, f.spellings = slices.Sorted(slices.Values(f.Keys)), map[string]bool{}
	for _, key := range f.Keys {
		for _, spelling := range [...]string{boundKey(key), foldKey(key), urlKey(foldKey(key))} {
			f.spellings[spelling] = true
		}
	}
	old := cmp.Or(g.fileForce.Swap(&f), new(FileForce))
	if old.All == f.All && slices.Equal(old.Keys, f.Keys) {
		return
	}
	now := time.Now()
	await := g.owner.Publish(Event{Kind: Updated, Time: now, Cause: fmt.Sprintf("force_open: %v → %v", old, f)})
	circuits, _ := g.circuits.all()
	for _, c := range circuits {
		c.obeyFile(now)
	}
	var sweep breaker.Sweep
	for _, c := range circuits {
		sweep.Wait(c.whole.Circuit)
	}
	await()
}

// covers is false for a nil f.
func (f *FileForce) covers(key string) bool {
	return f != nil && (f.All || f.spellings[key] || f.spellings[foldKey(key)])
}

func (c *Circuit) obeyFile(now time.Time) {
	if f := c.guard.fileForce.Load(); f != nil {
		c.whole.ForceByFile(now, c.rule(now), f.covers(c.key))
	}
}

// showFileForce marks in s what the policy file keeps open.
func (g *Guard) showFileForce(s *Snapshot) {
	f := g.fileForce.Load()
	if f != nil && f.All {
		s.Forced, s.ByFile = ForcedOpen, true
	}
	for i, c := range s.Circuits {
		if f.covers(c.Key) {
			s.Circuits[i].Forced, s.Circuits[i].ByFile = ForcedOpen, true
		}
	}
}
