package redisstore_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
)

// A subject is a breaker under test. The shared one uses a new instance for each
// step, so that only Redis can remember anything.
type subject struct {
	t      testing.TB
	guard  func() (g *policy.Guard, done func())
	elapse func(time.Duration)
}

func localSubject(t *testing.T, rule policy.Breaker) subject {
	g := rig.Guard(t, vendor(rule))
	return subject{t, func() (*policy.Guard, func()) { return g, func() {} }, time.Sleep}
}

func sharedSubject(t *testing.T, s *server, rule policy.Breaker) subject {
	f := &fleet{t: t, policy: vendor(rule), connect: s.connect}
	f.policy.Name = t.Name()
	return subject{t, func() (*policy.Guard, func()) {
		in := f.join()
		return in.Guard, in.exit
	}, f.elapse}
}

// run follows a story, and returns it with each refused call in capitals. Its
// words are scripts of calls, times that pass, "hold" and "end=f" for the oldest
// call held, and "open", "close" and "release" for manual control.
func (s subject) run(story string) string {
	var held []func(rune)
	words := strings.Fields(strings.ToLower(story))
	controls := map[string]func(*policy.Guard, ...string){
		"open": (*policy.Guard).ForceOpen, "close": (*policy.Guard).ForceClosed, "release": (*policy.Guard).Release,
	}
	for i, word := range words {
		if d, err := time.ParseDuration(word); err == nil {
			s.elapse(d)
		} else if step, ok := strings.CutPrefix(word, "end="); ok {
			held[0](rune(step[0]))
			held = held[1:]
		} else if control := controls[strings.TrimSuffix(word, "-one")]; control != nil {
			g, done := s.guard()
			control(g, make([]string, strings.Count(word, "-one"))...)
			done()
		} else if word == "hold" {
			g, _ := s.guard()
			if end := hold(s.t, g); end != nil {
				held = append(held, end)
			} else {
				words[i] = "HOLD"
			}
		} else {
			words[i] = strings.Map(s.call, word)
		}
	}
	return strings.Join(words, " ")
}

func (s subject) call(step rune) rune {
	g, done := s.guard()
	defer done()
	if play(s.t.Context(), g, string(step)) == 0 {
		return step - 'a' + 'A'
	}
	return step
}

func TestConformance(t *testing.T) {
	t.Parallel()
	threeProbes := rateRule
	threeProbes.Probes = 3
	early := rateRule
	early.FirstReset = 20 * time.Second
	inARow := policy.Breaker{Consecutive: 3}
	s := startServer(t)
	for _, c := range []struct {
		name  string
		rule  policy.Breaker
		story string
	}{
		{"opens at the minimum of calls", rateRule, "fffff S"},
		{"opens at exactly the rate", rateRule, "sssfff S"},
		{"stays closed below the rate", rateRule, "ssssfff s"},
		{"is judged only when a call fails", rateRule, "ffffss f S"},
		{"does not count neither", rateRule, "ffffnnn f S"},
		{"takes other answers for successes", rateRule, "xxxxfff f S"},
		{"forgets what left the window", rateRule, "ffff 301s ffff f S"},
		{"keeps what is in the window", rateRule, "ffff 240s f S"},
		{"opens on a run however slow", inARow, "f 1h f 1h f S"},
		{"ends a run at a success", inARow, "ffsffsff f S"},
		{"does not end a run at neither", inARow, "ffnf S"},
		{"stays open for Reset", rateRule, "fffff 40s S 21s s s"},
		{"closes with a clean window", rateRule, "fffff 61s s ffff f S"},
		{"reopens on a failed probe", rateRule, "fffff 61s f S 40s S 21s s s"},
		{"probes after each FirstReset", early, "fffff 10s S 11s f 10s S 11s f 10s S 11s s s"},
		{"admits one probe", rateRule, "fffff 61s hold HOLD S end=s s"},
		{"frees the place of a throttled probe", rateRule, "fffff 61s n hold S"},
		{"replaces a silent probe", rateRule, "fffff 61s hold 10s S 22s s s"},
		{"takes a late success", policy.Breaker{Consecutive: 2}, "ff 61s hold 32s end=s hold hold"},
		{"ignores a probe of an earlier period", rateRule, "fffff 61s hold 32s f end=s S"},
		{"needs every probe to succeed", threeProbes, "fffff 61s hold hold hold S end=s end=s S end=s ssss"},
		{"reopens if any probe fails", threeProbes, "fffff 61s ssf S"},
		{"ignores calls from before the close", inARow, "hold fff 61s s ff end=f s"},
		{"is not closed by an ordinary success", rateRule, "hold fffff end=s S"},
		{"alert opens until its window ends", alertRule, "f 200s ffff S 80s S 21s hold hold"},
		{"alert starts again from zero", alertRule, "fffff 301s ffff f S"},
		{"alert needs the run within the window", alertRule, "ffff 301s ffff f S"},
		{"alert needs the failures in a row", alertRule, "ffffsffff f S"},
		{"alert closes on a 2xx", alertRule, "hold fffff S end=s ffff f S"},
		{"alert stays open on another answer", alertRule, "hold fffff end=x S"},
		{"forced open outlasts Reset", rateRule, "open S 1h S release s"},
		{"forced closed ignores failures", rateRule, "close fffffff release ffff f S"},
		{"forcing wipes the record", rateRule, "fffff close release s ffff S"},
		{"forcing one circuit wipes its record", rateRule, "fffff open-one S release-one s ffff S"},
		{"release closes a tripped circuit", rateRule, "fffff S release ffff f S release-one ffff f S"},
		{"release wipes a closed circuit's record", rateRule, "ffff release ffff release-one ffff f S"},
		{"release ignores a probe under way", rateRule, "fffff 61s hold release end=f s"},
		{"one circuit can be excepted", rateRule, "open release-one s open S"},
		{"forcing needs no breaker", policy.Breaker{}, "ffffff open S release f"},
	} {
		t.Run(c.name+"/local", func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { testkit.Equal(t, "story", localSubject(t, c.rule).run(c.story), c.story) })
		})
		t.Run(c.name+"/shared", func(t *testing.T) {
			testkit.Equal(t, "story", sharedSubject(t, s, c.rule).run(c.story), c.story)
		})
	}
}

func TestRandomStoriesEndAlike(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	rules := []policy.Breaker{
		{FailureRate: 0.6, MinCalls: 4, Consecutive: 4, Window: time.Hour, Reset: 30 * time.Minute, Probes: 2},
		{Alert: true, Consecutive: 3, Window: time.Hour},
	}
	for seed := range 6 {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		var story strings.Builder
		for range 50 {
			// No sum of these times comes near a boundary, so real time cannot tip a result.
			fmt.Fprint(&story, []string{"f", "f", "f", "f", "s", "x", "n", "23m"}[random.IntN(8)], " ")
		}
		rule, want := rules[seed%len(rules)], ""
		synctest.Test(t, func(t *testing.T) { want = localSubject(t, rule).run(story.String()) })
		t.Run(strconv.Itoa(seed), func(t *testing.T) { testkit.Equal(t, "story", sharedSubject(t, s, rule).run(story.String()), want) })
	}
}
