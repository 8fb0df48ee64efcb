package redisstore

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/fleet"
)

// These are the script's argument and result, in JSON. They are not part of the
// stored format: each process brings its own script. Times are in microseconds,
// and come back as strings because Lua's JSON keeps only 14 digits.

type request struct {
	Name        string     `json:"name"`
	Channel     string     `json:"channel"`
	Instance    string     `json:"instance"`
	Sender      string     `json:"sender"`
	Serial      int64      `json:"serial"`
	Writes      bool       `json:"writes,omitzero"`
	Rule        rule       `json:"rule"`
	RecountFor  int64      `json:"recount_for"`
	Cursor      int64      `json:"cursor"`
	ManualStamp int64      `json:"manual_stamp"`
	Forced      bool       `json:"forced,omitzero"`
	Restore     *manualLog `json:"restore,omitzero"`
	Settings    []setting  `json:"settings,omitzero"`
	ArriveBy    int64      `json:"arrive_by"`
	Entries     []entry    `json:"entries,omitzero"`
}

type rule struct {
	On      bool   `json:"on"`
	Terms   string `json:"terms"`
	Window  int64  `json:"window"`
	Bucket  int64  `json:"bucket"`
	Reset   int64  `json:"reset"`
	First   int64  `json:"first_reset"`
	Lease   int64  `json:"lease"`
	Probes  int    `json:"probes"`
	Alert   bool   `json:"alert"`
	LongRun int    `json:"long_run"` // a run that others are told of, so that their successes can end it
}

type manualLog struct {
	Stamp    int64                  `json:"stamp,string"`
	All      manualEntry            `json:"all"`
	Circuits map[string]manualEntry `json:"circuits,omitempty"`
}

type manualEntry struct {
	Force string `json:"force"`
	Stamp int64  `json:"stamp,string"`
}

type circuit struct {
	Key  string `json:"key"`
	Slot int    `json:"slot"` // in KEYS
}

type setting struct {
	*circuit        // nil for the whole guard
	Force    string `json:"force"`
	Age      int64  `json:"age"`
}

type entry struct {
	circuit
	Epoch       int64      `json:"epoch"`
	Successes   int        `json:"successes"`
	Failures    int        `json:"failures"`
	Run         int        `json:"run"`
	SuccessAge  int64      `json:"success_age"`
	Cause       string     `json:"cause,omitzero"`
	Proven      bool       `json:"proven,omitzero"`
	ProofAge    int64      `json:"proof_age,omitzero"`
	Recovered   bool       `json:"recovered,omitzero"`
	UnderWay    int64      `json:"under_way"`
	Recount     int64      `json:"recount"`
	Declared    int64      `json:"declared"`
	Judge       bool       `json:"judge,omitzero"`
	LastFailure int64      `json:"last_failure"`
	Verdicts    []verdict  `json:"verdicts,omitzero"`
	Claims      []string   `json:"claims,omitzero"`
	Hold        int64      `json:"hold"`
	FailingFor  int64      `json:"failing_for"`
	SuccessKind [12]uint16 `json:"success_kind,omitzero"`
	FailureKind [12]uint16 `json:"failure_kind,omitzero"`
}

type verdict struct {
	Lease   string `json:"lease"`
	Period  int64  `json:"period"`
	Outcome string `json:"outcome"`
	Cause   string `json:"cause"`
}

type reply struct {
	Cursor       int64      `json:"cursor,string"`
	Changed      []string   `json:"changed"`
	AllChanged   bool       `json:"all_changed"`
	Manual       *manualLog `json:"manual"`
	Now          int64      `json:"now,string"`
	Resend       bool       `json:"resend"`
	WriteError   string     `json:"write_error"`
	PublishError string     `json:"publish_error"`
	Unreadable   []struct {
		Key  string `json:"key"`
		What string `json:"what"`
	} `json:"unreadable"`
	Views []view `json:"views"`
}

type view struct {
	Epoch     int64  `json:"epoch,string"`
	Period    int64  `json:"period,string"`
	Length    int64  `json:"length,string"`
	Remaining int64  `json:"remaining,string"`
	Cause     string `json:"cause"`
	Busy      int64  `json:"busy,string"`
	Granted   int    `json:"granted,string"`
	Own       bool   `json:"own"`
	InRun     bool   `json:"in_run"`
	Recount   int64  `json:"recount,string"`
	VerdictIn int64  `json:"verdict_in,string"`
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
		Serial: req.Serial, Writes: req.Writes(), RecountFor: req.RecountFor.Microseconds(), Cursor: req.Cursor,
		ManualStamp: req.ManualStamp, Forced: req.Forced, Restore: encodeLog(req.Restore), ArriveBy: req.ArriveBy,
		Rule: rule{
			On: req.Rule.On(), Terms: terms(req.Rule),
			Window: req.Rule.Window.Microseconds(), Bucket: (req.Rule.Window / breaker.Buckets).Microseconds(),
			Reset: req.Rule.Reset.Microseconds(), First: req.Rule.First().Microseconds(), Lease: req.Rule.Lease.Microseconds(),
			Probes: req.Rule.Probes, Alert: req.Rule.Alert,
			LongRun: min(req.Rule.Consecutive, max(req.Rule.Consecutive/2, 1)),
		},
	}
	for _, s := range req.Settings {
		out := setting{Force: forceNames[s.Force], Age: time.Since(s.Made).Microseconds()}
		if !s.Whole {
			out.circuit = new(place(s.Key))
		}
		r.Settings = append(r.Settings, out)
	}
	for _, e := range req.Entries {
		r.Entries = append(r.Entries, encodeEntry(&e, place(e.Key)))
	}
	return keys, r
}

// terms returns r as it is stored, for other instances to judge by.
func terms(r *breaker.Rule) string {
	decimal := func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
	return fmt.Sprintf("rate=%s,min=%d,run=%d,window=%ss,alert=%t,reset=%ss,probes=%d",
		decimal(r.FailureRate), r.MinCalls, r.Consecutive, decimal(r.Window.Seconds()), r.Alert, decimal(r.Reset.Seconds()), r.Probes)
}

func encodeLog(l *fleet.ManualLog) *manualLog {
	if l == nil {
		return nil
	}
	out := &manualLog{Stamp: l.Stamp, All: manualEntry{forceNames[l.All.Force], l.All.Stamp}, Circuits: map[string]manualEntry{}}
	for key, e := range l.Circuits {
		out.Circuits[escape(key)] = manualEntry{forceNames[e.Force], e.Stamp}
	}
	return out
}

func encodeEntry(e *fleet.Entry, c circuit) entry {
	out := entry{
		circuit: c, Epoch: e.Epoch,
		Successes: e.Outcomes.Successes, Failures: e.Outcomes.Failures, Run: e.Outcomes.Run,
		SuccessKind: e.Outcomes.SuccessKind, FailureKind: e.Outcomes.FailureKind,
		SuccessAge: e.SuccessAge.Microseconds(), Cause: e.Cause,
		Proven: e.Proven, ProofAge: e.ProofAge.Microseconds(), Recovered: e.Recovered,
		UnderWay: e.UnderWay, Recount: e.Answered.Recount, Declared: e.Answered.UnderWay, Judge: e.Judge,
		LastFailure: e.LastFailure, Claims: e.Claims, Hold: e.Hold.Microseconds(), FailingFor: e.FailingFor.Microseconds(),
	}
	for _, v := range e.Verdicts {
		out.Verdicts = append(out.Verdicts, verdict{v.Lease.Name, v.Lease.Period, outcomeNames[v.Outcome], v.Cause})
	}
	return out
}

func (r *reply) decode() *fleet.Reply {
	out := &fleet.Reply{Now: r.Now, Resend: r.Resend, Cursor: r.Cursor, AllChanged: r.AllChanged, Manual: r.Manual.decode()}
	if r.WriteError != "" {
		out.WriteError = explain(r.WriteError)
	}
	if forbidden(r.PublishError) {
		out.Misconfigured = string(explain(r.PublishError))
	}
	for _, key := range r.Changed {
		out.Changed = append(out.Changed, unescape(key))
	}
	for _, u := range r.Unreadable {
		out.Unreadable = append(out.Unreadable, fleet.Unreadable{Circuit: unescape(u.Key), What: u.What})
	}
	for _, v := range r.Views {
		out.Views = append(out.Views, fleet.View{
			Epoch: v.Epoch, Period: v.Period, Length: micros(v.Length), Remaining: micros(v.Remaining), Cause: v.Cause,
			Busy: micros(v.Busy), Granted: v.Granted, InRun: v.InRun, Recount: v.Recount, VerdictIn: micros(v.VerdictIn),
			Own: v.Own,
		})
	}
	return out
}

func (l *manualLog) decode() *fleet.ManualLog {
	if l == nil {
		return nil
	}
	out := &fleet.ManualLog{Stamp: l.Stamp, All: l.All.decode(), Circuits: map[string]fleet.ManualEntry{}}
	for key, e := range l.Circuits {
		out.Circuits[unescape(key)] = e.decode()
	}
	return out
}

func (e manualEntry) decode() fleet.ManualEntry {
	force := breaker.Force(max(slices.Index(forceNames, e.Force), 0)) //nolint:gosec // one of three
	return fleet.ManualEntry{Force: force, Stamp: e.Stamp}
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
