package engine

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestWhichStreaksShowAnOutage(t *testing.T) {
	down := func(numbers ...uint64) (list []ended) {
		for _, n := range numbers {
			list = append(list, ended{number: n, call: n, fault: Unavailable})
		}
		return list
	}
	oneCall := func(f Fault) []ended {
		return []ended{{1, 1, time.Time{}, f}, {2, 1, time.Time{}, f}, {3, 1, time.Time{}, f}, {4, 1, time.Time{}, f}}
	}
	for name, test := range map[string]struct {
		lastGood uint64
		ended    []ended
		want     bool
	}{
		"four in a row":                        {0, down(1, 2, 3, 4), true},
		"in any order of ending":               {0, down(4, 1, 3, 2), true},
		"three":                                {0, down(1, 2, 3), false},
		"with others still under way between":  {0, down(1, 2, 4, 5, 7), false},
		"with a cancelled one between":         {0, append([]ended{{number: 3, fault: Ours}}, down(1, 2, 4, 5)...), true},
		"before a success":                     {5, down(1, 2, 3, 4), false},
		"one attempt told twice":               {0, down(1, 2, 3, 3), false},
		"one call that keeps getting a 500":    {0, oneCall(Vendor), false},
		"one call that keeps getting a 503":    {0, oneCall(Unavailable), true},
		"a 500 that another call has met, too": {0, append(oneCall(Vendor), ended{number: 5, call: 5, fault: Vendor}), true},
	} {
		s, got := streak{lastGood: test.lastGood}, false
		for _, e := range test.ended {
			_, got = s.add(e)
		}
		if got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestRandomFailuresSeldomLookLikeAnOutage(t *testing.T) {
	for _, rate := range []float64{0.05, 0.3, 0.6} {
		var s streak
		dice, alarms, alarmed := rand.New(rand.NewPCG(1, 2)), 0, false
		for n := uint64(1); n <= 100_000; n++ {
			if dice.Float64() >= rate {
				s.succeeded(n)
				alarmed = false
			} else if _, outage := s.add(ended{number: n, call: n, fault: Unavailable}); outage && !alarmed {
				alarms, alarmed = alarms+1, true
			}
		}
		if alarms > 10 {
			t.Errorf("%d false alarms in 100,000 attempts, of which %v fail", alarms, rate)
		}
	}
}

func TestCulprits(t *testing.T) {
	a1, a2, a3, b1, c1 := Label{'a', 1}, Label{'a', 2}, Label{'a', 3}, Label{'b', 1}, Label{'c', 1}
	for name, test := range map[string]struct{ failures, want []Label }{
		"one route":                  {[]Label{a1, a1, a1, a1, a1}, []Label{a1}},
		"two routes":                 {[]Label{a1, b1, a1, b1, a1}, []Label{a1, b1}},
		"one route and a stray call": {[]Label{a1, a1, a1, a1, b1}, []Label{a1}},
		"one route, many tenants":    {[]Label{a1, a2, a3, {'a', 4}, {'a', 5}}, []Label{{Route: 'a'}}},
		"one tenant, many routes":    {[]Label{a1, b1, c1, {'d', 1}, {'e', 1}}, []Label{{Credential: 1}}},
		"nothing in common":          {[]Label{a1, {'b', 2}, {'c', 3}, {'d', 4}, {'e', 5}}, []Label{{}}},
		"a rule that needs only one": {[]Label{a1}, []Label{a1}},
	} {
		if got := culprits(test.failures); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
