package otelx

import (
	"maps"
	"runtime"
	"sync"
	"weak"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
)

// A roster holds one provider's guards by name, without keeping them alive.
type roster struct {
	mu     sync.Mutex
	groups map[string]*group
}

// A group is the guards of one name, which share their series.
type group struct {
	guards   map[weak.Pointer[circuit.Guard]]values // their counts, as last read
	counts   values                                 // with those of dropped guards, so that none falls
	circuits labels
}

// A reading is a group's state at one moment.
type reading struct {
	name      string
	observing bool
	values    values
}

func (r *roster) add(name string, g *circuit.Guard) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.groups == nil {
		r.groups = map[string]*group{}
	}
	if r.groups[name] == nil {
		r.groups[name] = &group{guards: map[weak.Pointer[circuit.Guard]]values{}, counts: values{}}
	}
	member := weak.Make(g)
	r.groups[name].guards[member] = nil
	runtime.AddCleanup(g, func(name string) { r.remove(name, member) }, name)
}

func (r *roster) remove(name string, member weak.Pointer[circuit.Guard]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	guards := r.groups[name].guards
	delete(guards, member)
	if len(guards) == 0 {
		delete(r.groups, name)
	}
}

// read returns the state of each group.
func (r *roster) read() (readings []reading) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, group := range r.groups {
		readings = append(readings, group.read(name))
	}
	return readings
}

func (gr *group) read(name string) reading {
	r := reading{name: name, values: values{}}
	for member, last := range gr.guards {
		g := member.Value()
		if g == nil {
			continue
		}
		s := g.Snapshot()
		gr.guards[member] = countsOf(&s)
		for counter, n := range gr.guards[member] {
			gr.counts[counter] += n - last[counter]
		}
		r.values[series{instrument: "holdfast.active_calls"}] += s.Counts.UnderWay()
		r.observing = r.observing || s.Settings.Observe
		if len(s.Circuits) == 0 {
			s.Circuits = []circuit.CircuitSnapshot{{State: s.State, Settings: s.Settings}} // it may be forced open before its first call
		}
		for i := range s.Circuits {
			r.values.addCircuit(gr.label(&s.Circuits[i]), &s.Circuits[i])
		}
	}
	maps.Copy(r.values, gr.counts)
	return r
}

// label returns the value of holdfast.circuit for c. As many places again are kept
// for circuits in trouble, so that an alert can name them.
func (gr *group) label(c *circuit.CircuitSnapshot) string {
	limit := maxLabels
	if c.State != breaker.Closed || c.Holding() {
		limit *= 2
	}
	label := clean(c.Key)
	named := label == "" || gr.circuits.admit(label, limit)
	if named {
		return label
	}
	return other
}
