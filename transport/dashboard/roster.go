package dashboard

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/policy"
)

// A roster is the guards on the page.
type roster []*guard

type guard struct {
	*policy.Guard
	// id comes from the name, not the position, so that a page left open while
	// the program restarts with other guards cannot act on the wrong one.
	id    string
	label string // the name, numbered if an earlier guard has it too
}

func newRoster(guards []*policy.Guard) (roster, error) {
	var list roster
	listed, namesakes := map[*policy.Guard]bool{}, map[string]int{}
	for i, g := range guards {
		if circuit.Of(g) == nil {
			return nil, fmt.Errorf("%w: guards[%d] of dashboard.Handler", call.ErrNoGuard, i)
		}
		if listed[g] {
			continue
		}
		listed[g] = true
		name := circuit.Of(g).Name()
		namesakes[name]++
		sum := sha256.Sum256([]byte(name))
		list = append(list, &guard{Guard: g, id: fmt.Sprintf("%x-%d", sum[:8], namesakes[name]), label: visible(name)})
	}
	list.numberLookalikes()
	return list, nil
}

// numberLookalikes gives each guard a label that no other seems to have.
func (r roster) numberLookalikes() {
	taken, last := map[string]bool{}, map[string]int{}
	for _, g := range r {
		taken[look(g.label)] = true
	}
	for _, g := range r {
		name, seen := g.label, look(g.label)
		if last[seen] == 0 {
			last[seen] = 1
			continue
		}
		for taken[look(g.label)] {
			last[seen]++
			g.label = name + " #" + strconv.Itoa(last[seen])
		}
		taken[look(g.label)] = true
	}
}

func (g *guard) inner() *circuit.Guard { return circuit.Of(g.Guard) }

// A target is a guard, or one of its circuits.
type target struct {
	guard *guard
	whole bool
	key   string
}

// id names t to the page. A key may be any bytes, which JSON would not carry.
func (t target) id() string {
	if t.whole {
		return t.guard.id
	}
	return t.guard.id + "." + base64.RawURLEncoding.EncodeToString([]byte(t.key))
}

// find returns the target that id names, whether or not its circuit exists.
func (r roster) find(id string) (target, bool) {
	guardID, encoded, keyed := strings.Cut(id, ".")
	key, err := base64.RawURLEncoding.DecodeString(encoded)
	i := slices.IndexFunc(r, func(g *guard) bool { return g.id == guardID })
	if i < 0 || err != nil {
		return target{}, false
	}
	return target{guard: r[i], whole: !keyed, key: string(key)}, true
}

func (t target) exists() bool {
	return t.whole || slices.ContainsFunc(t.guard.inner().Snapshot().Circuits, func(c circuit.CircuitSnapshot) bool {
		return c.Key == t.key
	})
}
