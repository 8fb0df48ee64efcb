package otelx

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
)

// observed are the instruments that are read at collection, and so cost a call nothing, by name.
// None is a gauge: all can be summed over circuits, guards and processes.
type observed map[string]metric.Int64Observable

func newObserved(meter metric.Meter) (o observed, all []metric.Observable) {
	o = observed{}
	counter := func(name, unit, about string) {
		o[name] = reported(meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(about)))
	}
	level := func(name, unit, about string) {
		o[name] = reported(meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(about)))
	}
	counter("holdfast.calls", "{call}", "Calls that have ended, by outcome.")
	counter("holdfast.circuit.transitions", "{transition}", "Changes of state, by the state entered.")
	for _, c := range circuit.Counters {
		if c.Metric != "" {
			counter(c.Metric, c.Unit, c.About)
		}
	}
	level("holdfast.active_calls", "{call}", "Calls under way.")
	level("holdfast.circuit.state", "{circuit}", "Circuits in each state.")
	level("holdfast.circuit.sharing", "{circuit}", "Circuits that reach their store, and that do not.")
	level("holdfast.limit.concurrency", "{attempt}", "The concurrency limit in force; zero is none.")
	level("holdfast.limit.in_flight", "{attempt}", "Attempts that hold a place within the limits.")
	level("holdfast.limit.queued", "{attempt}", "Attempts that wait for a place.")
	level("holdfast.limit.paused", "{circuit}", "Circuits paused at the vendor's request.")
	level("holdfast.hold.circuits", "{circuit}", "Circuits that hold calls for a vendor that is down.")
	level("holdfast.hold.waiting", "{call}", "Calls that are being held.")
	for _, instrument := range o {
		all = append(all, instrument)
	}
	return o, all
}

// A series is one instrument, with the attributes that it has beside the guard's.
type series struct {
	instrument string
	circuit    string             // empty for none
	kind       attribute.KeyValue // such as a state; zero for none
}

// values are those of the guards of one name.
type values map[series]int64

func stateAttribute(s breaker.State) attribute.KeyValue {
	return stateKey.String(strings.ToLower(s.String()))
}

// countsOf returns what a guard has counted. That is more than its circuits have, since it forgets those.
func countsOf(s *circuit.Snapshot) values {
	v := values{}
	for i, c := range circuit.Counters {
		if c.Outcome != "" {
			v[series{instrument: "holdfast.calls", kind: outcomeKey.String(c.Outcome)}] = s.Counts[i]
		} else if c.Metric != "" {
			v[series{instrument: c.Metric}] = s.Counts[i]
		}
	}
	for state := range breaker.Open + 1 {
		v[series{instrument: "holdfast.circuit.transitions", kind: stateAttribute(state)}] = s.Transitions[state]
	}
	return v
}

// addCircuit adds c to the circuits that share its label.
func (v values) addCircuit(label string, c *circuit.CircuitSnapshot) {
	add := func(instrument string, n int) { v[series{instrument: instrument, circuit: label}] += int64(n) }
	for state := range breaker.Open + 1 {
		v[series{"holdfast.circuit.state", label, stateAttribute(state)}] += int64(oneIf(c.State == state))
	}
	if c.Sharing == circuit.Shared || c.Sharing == circuit.Degraded {
		for _, kind := range []circuit.Sharing{circuit.Shared, circuit.Degraded} {
			v[series{"holdfast.circuit.sharing", label, sharingKey.String(string(kind))}] += int64(oneIf(c.Sharing == kind))
		}
	}
	if c.Settings.Retry.Hold > 0 {
		add("holdfast.hold.circuits", oneIf(c.Holding()))
		add("holdfast.hold.waiting", c.Held)
	}
	if c.Settings.Limit.On() {
		add("holdfast.limit.concurrency", c.Limits.Concurrency)
		add("holdfast.limit.in_flight", c.Limits.InFlight)
		add("holdfast.limit.queued", c.Limits.Queued)
		add("holdfast.limit.paused", oneIf(!c.Limits.PausedUntil.IsZero()))
	}
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// collect is the provider's callback.
func (m *meters) collect(_ context.Context, to metric.Observer) error {
	for _, r := range m.roster.read() {
		for s, value := range r.values {
			attrs := []attribute.KeyValue{nameKey.String(r.name)}
			if r.observing {
				attrs = append(attrs, observedKey.Bool(true))
			}
			if s.circuit != "" {
				attrs = append(attrs, circuitKey.String(s.circuit))
			}
			if s.kind.Valid() {
				attrs = append(attrs, s.kind)
			}
			to.ObserveInt64(m.observed[s.instrument], value, metric.WithAttributes(attrs...))
		}
	}
	return nil
}
