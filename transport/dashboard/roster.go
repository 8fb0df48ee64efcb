package dashboard

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/holdfast/holdfast/internal/engine"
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
	piles piles
}

func newRoster(guards []*policy.Guard) (roster, error) {
	var list roster
	listed, namesakes := map[*policy.Guard]bool{}, map[string]int{}
	for i, g := range guards {
		if engine.Of(g) == nil {
			return nil, fmt.Errorf("%w: guards[%d] of dashboard.Handler", engine.ErrNoGuard, i)
		}
		if listed[g] {
			continue
		}
		listed[g] = true
		name := engine.Of(g).Name()
		label := visible(name)
		if namesakes[name]++; namesakes[name] > 1 {
			label += " #" + strconv.Itoa(namesakes[name])
		}
		sum := sha256.Sum256([]byte(name))
		list = append(list, &guard{Guard: g, id: fmt.Sprintf("%x-%d", sum[:8], namesakes[name]), label: label})
	}
	return list, nil
}

func (g *guard) engine() *engine.Guard { return engine.Of(g.Guard) }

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
	return t.whole || slices.ContainsFunc(t.guard.engine().Snapshot().Circuits, func(c engine.CircuitSnapshot) bool {
		return c.Key == t.key
	})
}

// visible returns s for display: quoted if it holds bytes that a browser would
// hide, replace or obey, and cut if it is longer than any circuit's key.
func visible(s string) string {
	const most = 300
	if !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(fmt.Sprintf("%.*s", most, s))
	}
	if utf8.RuneCountInString(s) > most {
		return fmt.Sprintf("%.*s…", most, s)
	}
	return s
}
