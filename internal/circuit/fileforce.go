package circuit

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// FileForce is the circuits that a policy file keeps open. It is kept apart from
// the manual settings, so that neither lifts the other and no store holds it.
type FileForce struct {
	All  bool
	Keys []string

	folded map[string]bool // the Keys, by foldKey
}

func (f FileForce) String() string {
	if f.All || len(f.Keys) == 0 {
		return fmt.Sprint(f.All)
	}
	return fmt.Sprintf("%.1000s", fmt.Sprintf("%q", f.Keys))
}

// SetFileForce replaces the circuits that the policy file keeps open.
func (g *Guard) SetFileForce(f FileForce) {
	var keys []string
	f.folded = map[string]bool{}
	for _, key := range f.Keys {
		f.folded[foldKey(key)] = true
		keys = append(keys, boundKey(key))
	}
	slices.Sort(keys)
	f.Keys = keys
	var old FileForce
	if p := g.fileForce.Swap(&f); p != nil {
		old = *p
	}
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

// covers needs sorted keys. A nil f covers nothing.
func (f *FileForce) covers(key string) bool {
	if f == nil {
		return false
	}
	_, named := slices.BinarySearch(f.Keys, key)
	return f.All || named || f.folded[key] || f.folded[foldKey(key)]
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
