package redisstore

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/fleet"
)

// These are the script's argument and result, in JSON. They are not part of the
// stored format: each process brings its own script. Times are in microseconds,
// and come back as strings because Lua's JSON keeps only 14 digits.

type request struct {
	Name        string  `json:"name"`
	Channel     string  `json:"channel"`
	Instance    string  `json:"instance"`
	Sender      string  `json:"sender"`
	Serial      int64   `json:"serial,omitzero"` // set if the request writes
	Rule        rule    `json:"rule"`
	Cursor      int64   `json:"cursor"`
	LedgerStamp int64   `json:"ledger_stamp"`
	Restore     *ledger `json:"restore,omitzero"`
	Change      *change `json:"change,omitzero"`
	Entries     []entry `json:"entries,omitzero"`
}

type rule struct {
	Window  int64 `json:"window"`
	Bucket  int64 `json:"bucket"`
	Reset   int64 `json:"reset"`
	Lease   int64 `json:"lease"`
	Probes  int   `json:"probes"`
	Alert   bool  `json:"alert"`
	LongRun int   `json:"long_run"` // a run that others are told of, so that their successes can end it
}

type change struct {
	All      string   `json:"all,omitzero"`
	Circuits []forced `json:"circuits,omitzero"`
}

type ledger struct {
	Stamp    int64              `json:"stamp,string"`
	All      setting            `json:"all"`
	Circuits map[string]setting `json:"circuits,omitempty"`
}

type setting struct {
	Force string `json:"force"`
	Stamp int64  `json:"stamp,string"`
}

type circuit struct {
	Key  string `json:"key"`
	Slot int    `json:"slot"` // in KEYS
}

type forced struct {
	circuit
	Force string `json:"force"`
}

type entry struct {
	circuit
	Epoch      int64     `json:"epoch"`
	Successes  int       `json:"successes"`
	Failures   int       `json:"failures"`
	Run        int       `json:"run"`
	SuccessAge int64     `json:"success_age"`
	Proven     bool      `json:"proven,omitzero"`
	ProofAge   int64     `json:"proof_age,omitzero"`
	Recovered  bool      `json:"recovered,omitzero"`
	OpenFor    int64     `json:"open_for,omitzero"`
	Cause      string    `json:"cause,omitzero"`
	Verdicts   []verdict `json:"verdicts,omitzero"`
	Claims     []string  `json:"claims,omitzero"`
}

type verdict struct {
	Lease   string `json:"lease"`
	Period  int64  `json:"period"`
	Outcome string `json:"outcome"`
	Cause   string `json:"cause"`
}

type reply struct {
	Cursor     int64    `json:"cursor,string"`
	Changed    []string `json:"changed"`
	AllChanged bool     `json:"all_changed"`
	Ledger     *ledger  `json:"ledger"`
	Unreadable []struct {
		Key  string `json:"key"`
		What string `json:"what"`
	} `json:"unreadable"`
	Views []view `json:"views"`
}

type view struct {
	Epoch         int64  `json:"epoch,string"`
	Period        int64  `json:"period,string"`
	Length        int64  `json:"length,string"`
	Remaining     int64  `json:"remaining,string"`
	Cause         string `json:"cause"`
	Busy          int64  `json:"busy,string"`
	Granted       int    `json:"granted,string"`
	Calls         int    `json:"calls,string"`
	Failures      int    `json:"failures,string"`
	Run           int    `json:"run,string"`
	RunAge        int64  `json:"run_age,string"`
	SeveralFailed bool   `json:"several_failed"`
	SeveralInRun  bool   `json:"several_in_run"`
}

var (
	forceNames   = []string{breaker.Released: "released", breaker.ForcedOpen: "open", breaker.ForcedClosed: "closed"}
	outcomeNames = []string{breaker.Success: "success", breaker.Failure: "failure", breaker.Neither: "neither"}
)

func encode(n names, req *fleet.Request) ([]string, *request) {
	stem := n.guard(req.Name)
	keys := []string{stem + "forces", stem + "changes", stem + "receipt:" + req.Sender}
	place := func(key string) circuit {
		key = escape(key)
		keys = append(keys, stem+"circuit:"+key)
		return circuit{Key: key, Slot: len(keys)}
	}
	r := &request{
		Name: escape(req.Name), Channel: n.channel(), Instance: req.Instance, Sender: req.Sender,
		Cursor: req.Cursor, LedgerStamp: req.ManualStamp,
		Restore: encodeLedger(req.Restore), Change: encodeChange(req.Change, place),
		Rule: rule{
			Window: req.Rule.Window.Microseconds(), Bucket: (req.Rule.Window / breaker.Buckets).Microseconds(),
			Reset: req.Rule.Reset.Microseconds(), Lease: req.Rule.Lease.Microseconds(),
			Probes: req.Rule.Probes, Alert: req.Rule.Alert,
			LongRun: min(req.Rule.Consecutive, max(req.Rule.Consecutive/2, 1)),
		},
	}
	for _, e := range req.Entries {
		r.Entries = append(r.Entries, encodeEntry(&e, place(e.Key)))
	}
	if req.Writes() {
		r.Serial = req.Serial
	}
	return keys, r
}

func encodeChange(f fleet.ManualChange, place func(string) circuit) *change {
	if f.Empty() {
		return nil
	}
	var c change
	if f.Whole {
		c.All = forceNames[f.All]
	}
	for key, force := range f.Circuits {
		c.Circuits = append(c.Circuits, forced{place(key), forceNames[force]})
	}
	return &c
}

func encodeLedger(l *fleet.ManualLog) *ledger {
	if l == nil {
		return nil
	}
	out := &ledger{Stamp: l.Stamp, All: setting{forceNames[l.All.Force], l.All.Stamp}, Circuits: map[string]setting{}}
	for key, s := range l.Circuits {
		out.Circuits[escape(key)] = setting{forceNames[s.Force], s.Stamp}
	}
	return out
}

func encodeEntry(e *fleet.Entry, c circuit) entry {
	out := entry{
		circuit: c, Epoch: e.Epoch,
		Successes: e.Outcomes.Successes, Failures: e.Outcomes.Failures, Run: e.Outcomes.Run,
		SuccessAge: e.SuccessAge.Microseconds(), Proven: e.Proven, ProofAge: e.ProofAge.Microseconds(), Recovered: e.Recovered,
		OpenFor: e.OpenFor.Microseconds(), Cause: e.Cause, Claims: e.Claims,
	}
	for _, v := range e.Verdicts {
		out.Verdicts = append(out.Verdicts, verdict{v.Lease.Name, v.Lease.Period, outcomeNames[v.Outcome], v.Cause})
	}
	return out
}

func (r *reply) decode() *fleet.Reply {
	out := &fleet.Reply{Cursor: r.Cursor, AllChanged: r.AllChanged, Manual: r.Ledger.decode()}
	for _, key := range r.Changed {
		out.Changed = append(out.Changed, unescape(key))
	}
	for _, u := range r.Unreadable {
		out.Unreadable = append(out.Unreadable, fleet.Unreadable{Circuit: unescape(u.Key), What: u.What})
	}
	for _, v := range r.Views {
		out.Views = append(out.Views, fleet.View{
			Epoch: v.Epoch, Period: v.Period, Length: micros(v.Length), Remaining: micros(v.Remaining), Cause: v.Cause,
			Busy: micros(v.Busy), Granted: v.Granted,
			Tally: breaker.FleetTally{
				Tally:         breaker.Tally{Calls: v.Calls, Failures: v.Failures, Run: v.Run, RunAge: micros(v.RunAge)},
				SeveralFailed: v.SeveralFailed, SeveralInRun: v.SeveralInRun,
			},
		})
	}
	return out
}

func (l *ledger) decode() *fleet.ManualLog {
	if l == nil {
		return nil
	}
	out := &fleet.ManualLog{Stamp: l.Stamp, All: l.All.decode(), Circuits: map[string]fleet.ManualEntry{}}
	for key, s := range l.Circuits {
		out.Circuits[unescape(key)] = s.decode()
	}
	return out
}

func (s setting) decode() fleet.ManualEntry {
	force := breaker.Force(max(slices.Index(forceNames, s.Force), 0)) //nolint:gosec // one of three
	return fleet.ManualEntry{Force: force, Stamp: s.Stamp}
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
