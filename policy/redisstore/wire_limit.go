package redisstore

import (
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/gate"
)

// These are the argument and the result of the limit script, in the manner of wire.go.

type limitRequest struct {
	Sender    string `json:"sender,omitzero"`
	Serial    int64  `json:"serial"`
	Leaving   bool   `json:"leaving,omitzero"`
	Rejoining bool   `json:"rejoining,omitzero"`

	Concurrency int     `json:"concurrency"`
	Rate        float64 `json:"rate"`
	Burst       int     `json:"burst"`
	Span        int64   `json:"span"` // zero without a quota
	Slot        int64   `json:"slot"`

	Wants      []want  `json:"wants,omitempty"`
	Ahead      int64   `json:"ahead"`
	BookedCost float64 `json:"booked_cost"`
	Held       int     `json:"held"`
	SurePlaces int     `json:"sure_places"`
	Born       int64   `json:"born"`
	Known      []spend `json:"known,omitempty"`
	Owed       []spend `json:"owed,omitempty"`
	Refunds    []spend `json:"refunds,omitempty"`
}

type want struct {
	Cost     float64 `json:"cost"`
	Waited   int64   `json:"waited"`
	Patience int64   `json:"patience"`
}

// A spend is a time and a cost.
type spend [2]float64

type limitReply struct {
	Now        int64   `json:"now,string"`
	Instances  int     `json:"instances,string"`
	CountBorn  int64   `json:"count_born,string"`
	RejoinIn   int64   `json:"rejoin_in,string"`
	Unreadable bool    `json:"unreadable"`
	Lost       bool    `json:"lost"`
	New        bool    `json:"new"`
	Starts     string  `json:"starts"`
	Denial     string  `json:"denial"`
	NextInLine bool    `json:"next_in_line"`
	Others     int     `json:"others,string"`
	Taken      float64 `json:"taken,string"`
	Spent      string  `json:"spent"` // as it is stored
	Born       int64   `json:"born,string"`
}

func encodeLimit(n names, req *fleet.LimitRequest) ([]string, *limitRequest) {
	stem, c := n.guard(req.Name), &req.Config
	keys := []string{stem + "instances", stem + "instance:" + req.Instance, stem + "limit:" + escape(req.Key), stem + "receipt:" + req.Sender}
	r := &limitRequest{
		Sender: req.Sender, Serial: req.Serial, Leaving: req.Leaving, Rejoining: req.Rejoining,
		Concurrency: c.Concurrency, Rate: c.Rate, Burst: c.Burst, Span: c.Span().Microseconds(), Slot: c.Slot().Microseconds(),
		Ahead: req.Ahead.Microseconds(), BookedCost: req.BookedCost, Held: req.Held, SurePlaces: req.SurePlaces,
		Born: req.Born, Known: encodeSpends(req.Known), Owed: encodeSpends(req.Owed), Refunds: encodeSpends(req.Refunds),
	}
	for _, w := range req.Wants {
		r.Wants = append(r.Wants, want{w.Cost, w.Waited.Microseconds(), w.Patience.Microseconds()})
	}
	return keys, r
}

func encodeSpends(spends []gate.Spend) (list []spend) {
	for _, s := range spends {
		list = append(list, spend{float64(s.At), s.Cost})
	}
	return list
}

// decode reads the reply to a request for so many attempts.
func (r *limitReply) decode(wants int) (*fleet.LimitReply, error) {
	starts, startsOK := parseNumbers(r.Starts)
	spent, spentOK := parseNumbers(strings.ReplaceAll(r.Spent, ":", " "))
	if !startsOK || !spentOK || len(spent)%2 != 0 || len(starts) > wants || (r.Denial != "" && len(starts) == wants) {
		return nil, errBadReply
	}
	out := &fleet.LimitReply{
		Instances: r.Instances, CountBorn: r.CountBorn, RejoinIn: micros(r.RejoinIn), Unreadable: r.Unreadable,
		Answer: gate.Answer{
			Lost: r.Lost, New: r.New, Now: r.Now, Starts: starts, Denial: gate.Denial(r.Denial), NextInLine: r.NextInLine,
			Others: r.Others, Taken: r.Taken, Spent: make([]gate.Spend, len(spent)/2), Born: r.Born,
		},
	}
	for i := range out.Spent {
		out.Spent[i] = gate.Spend{At: spent[2*i], Cost: float64(spent[2*i+1])}
	}
	return out, nil
}

func parseNumbers(text string) (list []int64, ok bool) {
	for word := range strings.FieldsSeq(text) {
		n, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return nil, false
		}
		list = append(list, n)
	}
	return list, true
}
