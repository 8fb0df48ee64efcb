// Package storm draws outages by chance, and plays them on simulated time against any library.
//
// A storm is some traffic to one vendor, and up to two faults that each hit some of it. Its seed
// fixes every call, and the fate of each call's first request, so libraries meet the same storm.
package storm

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast/holdfast/transport"
)

const (
	warmUp = 15 * time.Second // of healthy traffic, unless the start is cold
	// aftermath is long enough to show a circuit that stays open for a minute.
	aftermath = 70 * time.Second
)

// A Storm is the calls to make, and the faults that they meet.
type Storm struct {
	seed     uint64
	vendor   vendor
	hosts    int
	tenants  int
	rate     float64       // calls a second
	batch    int           // calls that are made at one moment
	deadline time.Duration // the callers' own; zero if they have none
	faults   []fault
	calls    []call
}

// A call is one request that the application wants made.
type call struct {
	at                           time.Duration
	host, endpoint, tenant, item int
}

// Draw returns the storm of a seed.
func Draw(seed uint64) Storm {
	dice := rand.New(rand.NewPCG(seed, 0))
	s := Storm{
		seed: seed, vendor: plainVendor(dice), hosts: oneOf(dice, 1, 1, 1, 4), tenants: oneOf(dice, 1, 1, 4, 50),
		rate: oneOf(dice, 1.0, 4, 4, 15, 40), batch: oneOf(dice, 1, 1, 1, 1, 30), deadline: oneOf(dice, 0, 0, 0, 5*time.Second),
	}
	if dice.IntN(3) == 0 {
		s.vendor, s.hosts = oneOf(dice, vendors...), 1
	}
	begins := oneOf(dice, warmUp, warmUp, warmUp, 0)
	for range oneOf(dice, 0, 1, 1, 1, 1, 1, 1, 2, 2, 2) {
		s.faults = append(s.faults, s.drawFault(dice, begins))
		begins += time.Duration(dice.IntN(10)) * time.Second
	}
	s.drawCalls(dice)
	return s
}

func (s *Storm) drawCalls(dice *rand.Rand) {
	end := warmUp
	for _, f := range s.faults {
		end = max(end, f.ends())
	}
	for at := time.Duration(0); at < end+aftermath; {
		for range s.batch {
			s.calls = append(s.calls, call{
				at: at, host: dice.IntN(s.hosts), endpoint: dice.IntN(len(s.vendor.endpoints)), tenant: dice.IntN(s.tenants), item: len(s.calls),
			})
		}
		at += time.Duration(dice.ExpFloat64() * float64(s.batch) / s.rate * float64(time.Second))
	}
}

// Config returns the preset for the storm's vendor.
func (s Storm) Config() transport.Config { return s.vendor.preset() }

// Brief reports whether all the faults are over within 30 s.
func (s Storm) Brief() bool {
	return !slices.ContainsFunc(s.faults, func(f fault) bool { return f.ends()-s.faults[0].begins >= 30*time.Second })
}

func (s Storm) String() string {
	return fmt.Sprintf("storm %d: %v; %s, %d hosts, %d tenants, %v calls a second in batches of %d, deadline %v",
		s.seed, s.faults, cmp.Or(s.vendor.name, fmt.Sprint(s.vendor.endpoints)), s.hosts, s.tenants, s.rate, s.batch, s.deadline)
}

func oneOf[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }
