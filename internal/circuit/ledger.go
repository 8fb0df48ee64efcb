package circuit

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/trail"
)

// This file keeps the circuit's Ledger, and publishes the holds that it shows. None of it affects a call.

// noteDown notes that the calls of s are failing. sample is one of them, or nil.
func (c *Circuit) noteDown(now time.Time, s outage.Status, sample *outage.Traits) *trail.Outage {
	o := trail.Outage{Group: c.widen(s.Group), Cause: s.Cause, Throttled: s.Throttled, Began: s.Since, Observed: c.settings(now).Observe}
	return c.Ledger.Down(now, o, sample, 2*c.guard.room())
}

// NoteUp notes a call that has succeeded, by an attempt that began then.
func (c *Circuit) NoteUp(began time.Time, who Caller) {
	ended := c.Ledger.Up(time.Now(), began, who.Traits())
	if ended {
		c.History.Recovered()
		c.tellHoldEnded()
	}
}

// followOutages brings the ledger up to date with what time and the fleet have done. It returns
// the Tracker's outages, and whether the ledger has anything left to tidy.
func (c *Circuit) followOutages(now time.Time) (all []outage.Status, left bool) {
	all = c.Outages.All(now)
	for _, s := range all {
		if s.Down() {
			c.noteDown(now, s, s.Sample)
		}
	}
	left = c.Ledger.Tidy(now)
	c.tellHoldEnded()
	return all, left
}

// NoteHeld counts a call that s held at now. Call ended once that call has.
func (c *Circuit) NoteHeld(now time.Time, s outage.Status, who Caller) (ended func()) {
	c.Count(Held)
	o := c.noteDown(now, s, who.Traits())
	if o == nil {
		return func() {}
	}
	wait := c.Ledger.Hold(now, o)
	if wait > 0 {
		time.AfterFunc(wait, func() { c.tellHoldBegun(o) })
	}
	c.tellHoldBegun(o)
	return func() {
		c.Ledger.Release(o)
		c.tellHoldEnded()
	}
}

// NoteEnded counts a call that met trouble, and returns the name of the calls that share its outage.
func (c *Circuit) NoteEnded(began time.Time, traits *outage.Traits, route string, as Counter) string {
	c.Count(as)
	c.tidyLater()
	now, n := time.Now(), [counterCount]trail.Totals{Saved: {Saved: 1}, Lost: {Lost: 1}, RejectsSucceeded: {RefusedSucceeded: 1}}[as]
	met := c.Ledger.Count(now, began, traits, n, c.guard.room())
	if as == Lost && c.Ledger.Quiet() {
		c.noteLosses(now, route)
	}
	return met.String()
}

// noteLosses finds the outages that no hold does, such as of bodies that stall: a run of lost calls.
func (c *Circuit) noteLosses(now time.Time, route string) {
	const run = 5
	results := c.History.Results()
	if lost := c.Ledger.LostSince(results.GoodBegan); len(lost) >= run && results.AllFail(now) {
		c.noteDown(now, outage.Status{Group: outage.Shared(route, lost), Cause: results.Causes[0].Text, Throttled: results.Causes[0].Throttled}, lost[0])
	}
}

func (c *Circuit) tellHoldBegun(held *trail.Outage) {
	c.telling.Lock()
	defer c.telling.Unlock()
	now := time.Now()
	o, due := c.Ledger.HoldBegun(now, held)
	if due {
		c.Publish(Event{Kind: Holding, Part: o.String(), Time: now, Cause: o.Cause, Until: o.Began.Add(c.settings(now).Retry.Hold)})
	}
}

func (c *Circuit) tellHoldEnded() {
	c.telling.Lock()
	defer c.telling.Unlock()
	o, due := c.Ledger.HoldEnded()
	if due {
		now := time.Now()
		c.Publish(Event{
			Kind: HoldEnded, Part: o.String(), Time: now, Cause: cmp.Or(o.EndedBy, "the circuit opened"),
			Totals: o.Totals, Lasted: cmp.Or(o.Ended, now).Sub(o.Began),
		})
	}
}
