package redisstore

import (
	"math"
	"math/rand/v2"

	"github.com/holdfast/holdfast/internal/fleet"
)

// These are the argument and the result of the limit script, in the manner of wire.go.

type renewal struct {
	lease
	Serial      int64   `json:"serial"`
	Rate        float64 `json:"rate"`
	Burst       int     `json:"burst"`
	Concurrency int     `json:"concurrency"`
	Old         *lease  `json:"old,omitzero"`
	Waiting     int     `json:"waiting"`
	Pace        float64 `json:"pace"`
	PacedUntil  int64   `json:"paced_until"`
	Chance      float64 `json:"chance"`
}

type lease struct {
	Expires int64 `json:"expires"`
	Demand  int64 `json:"demand"`
	Wanted  int   `json:"wanted"`
	Held    int   `json:"held"`
}

type grant struct {
	Now        int64 `json:"now,string"`
	Expires    int64 `json:"expires,string"`
	Held       int   `json:"held,string"`
	Places     int   `json:"places,string"`
	Members    int   `json:"members,string"`
	Demand     int64 `json:"demand,string"`
	Wanted     int   `json:"wanted,string"`
	Slack      int64 `json:"slack,string"`
	PacedUntil int64 `json:"paced_until,string"`
	Unreadable bool  `json:"unreadable"`
	Tickets    []struct {
		At    int64 `json:"at,string"`
		Count int   `json:"count,string"`
	} `json:"tickets"`
}

// demandUnits is how many of the script's units of demand make an attempt a second.
const demandUnits = 1000

func encodeLease(l fleet.Lease) lease {
	return lease{Expires: l.Expires, Demand: int64(math.Ceil(l.Demand * demandUnits)), Wanted: l.Wanted, Held: l.Held}
}

func encodeRenewal(req *fleet.Renewal) *renewal {
	r := &renewal{
		lease: encodeLease(req.New), Serial: req.Serial, Rate: req.Rate, Burst: req.Burst, Concurrency: req.Concurrency,
		Waiting: req.Waiting, Pace: req.Pace, PacedUntil: req.PacedUntil, Chance: rand.Float64(),
	}
	if req.Old.Expires != 0 {
		r.Old = new(encodeLease(req.Old))
	}
	return r
}

func (g *grant) decode() *fleet.Grant {
	out := &fleet.Grant{
		Now: g.Now, Expires: g.Expires, Held: g.Held, Places: g.Places, Slack: micros(g.Slack), PacedUntil: g.PacedUntil,
		Members: g.Members, Demand: float64(g.Demand) / demandUnits, Wanted: g.Wanted, Unreadable: g.Unreadable,
	}
	for _, t := range g.Tickets {
		out.Tickets = append(out.Tickets, fleet.Tickets{At: t.At, Count: t.Count})
	}
	return out
}
