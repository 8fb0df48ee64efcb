package otelx

import (
	"context"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
)

// observed are the instruments that are read at collection, and so cost a call
// nothing. None is a gauge: all can be summed over circuits, guards and processes.
type observed struct {
	calls, transitions                    metric.Int64Observable
	plain                                 map[int]metric.Int64Observable
	active, state, sharing                metric.Int64Observable
	concurrency, inFlight, queued, paused metric.Int64Observable
	holding, waiting                      metric.Int64Observable
}

// create makes the instruments, and returns them all.
func (o *observed) create(meter metric.Meter) (all []metric.Observable) {
	keep := func(i metric.Int64Observable, err error) metric.Int64Observable {
		all = append(all, reported(i, err))
		return i
	}
	counter := func(name, unit, about string) metric.Int64Observable {
		return keep(meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(about)))
	}
	level := func(name, unit, about string) metric.Int64Observable {
		return keep(meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(about)))
	}
	*o = observed{
		calls:       counter("holdfast.calls", "{call}", "Calls that have ended, by outcome."),
		transitions: counter("holdfast.circuit.transitions", "{transition}", "Changes of state, by the state entered."),
		plain:       map[int]metric.Int64Observable{},
		active:      level("holdfast.active_calls", "{call}", "Calls under way."),
		state:       level("holdfast.circuit.state", "{circuit}", "Circuits in each state."),
		sharing:     level("holdfast.circuit.sharing", "{circuit}", "Circuits that reach their store, and that do not."),
		concurrency: level("holdfast.limit.concurrency", "{attempt}", "The concurrency limit in force; zero is none."),
		inFlight:    level("holdfast.limit.in_flight", "{attempt}", "Attempts that hold a place within the limits."),
		queued:      level("holdfast.limit.queued", "{attempt}", "Attempts that wait for a place."),
		paused:      level("holdfast.limit.paused", "{circuit}", "Circuits paused at the vendor's request."),
		holding:     level("holdfast.hold.circuits", "{circuit}", "Circuits that hold calls for a vendor that is down."),
		waiting:     level("holdfast.hold.waiting", "{call}", "Calls that are being held."),
	}
	for i, c := range circuit.Counters {
		if c.Metric != "" {
			o.plain[i] = counter(c.Metric, c.Unit, c.About)
		}
	}
	return all
}

// collect is the provider's callback.
func (m *meters) collect(_ context.Context, to metric.Observer) error {
	for name, r := range m.roster.read() {
		guard := recorder{to, []attribute.KeyValue{nameKey.String(name)}}
		if r.observing {
			guard = guard.with(observedKey.Bool(true))
		}
		m.observed.guard(guard, r)
		for label, t := range r.circuits {
			circuit := guard
			if label != "" {
				circuit = guard.with(circuitKey.String(label))
			}
			m.observed.circuit(circuit, t)
		}
	}
	return nil
}

func (o *observed) guard(to recorder, r *reading) {
	for i, c := range circuit.Counters {
		if c.Outcome != "" {
			to.with(outcomeKey.String(c.Outcome)).observe(o.calls, r.counts[i])
		}
	}
	for counter, instrument := range o.plain {
		to.observe(instrument, r.counts[counter])
	}
	to.observe(o.active, r.active)
	to.observeStates(o.transitions, r.transitions)
}

func (o *observed) circuit(to recorder, t *tally) {
	to.observeStates(o.state, t.states)
	if t.shared+t.degraded > 0 {
		to.with(sharingKey.String(string(circuit.Shared))).observe(o.sharing, t.shared)
		to.with(sharingKey.String(string(circuit.Degraded))).observe(o.sharing, t.degraded)
	}
	if t.holds {
		to.observe(o.holding, t.holding)
		to.observe(o.waiting, t.waiting)
	}
	if t.limited {
		to.observe(o.concurrency, t.concurrency)
		to.observe(o.inFlight, t.inFlight)
		to.observe(o.queued, t.queued)
		to.observe(o.paused, t.paused)
	}
}

// A recorder observes values under some attributes.
type recorder struct {
	observer metric.Observer
	attrs    []attribute.KeyValue
}

func (r recorder) with(attr attribute.KeyValue) recorder {
	return recorder{r.observer, append(slices.Clip(r.attrs), attr)}
}

func (r recorder) observe(instrument metric.Int64Observable, value int64) {
	r.observer.ObserveInt64(instrument, value, metric.WithAttributes(r.attrs...))
}

func (r recorder) observeStates(instrument metric.Int64Observable, byState [breaker.Open + 1]int64) {
	for state := range breaker.Open + 1 {
		r.with(stateKey.String(strings.ToLower(state.String()))).observe(instrument, byState[state])
	}
}
