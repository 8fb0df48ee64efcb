package simvendor

import "time"

// Always gives every request the same reply.
func Always(r Reply) Script { return func(Arrival) Reply { return r } }

// When follows s for the requests that match. The others succeed.
func (s Script) When(match func(Arrival) bool) Script {
	return func(a Arrival) Reply {
		if !match(a) {
			return Reply{}
		}
		return s(a)
	}
}

// For follows s until d has passed.
func (s Script) For(d time.Duration) Script {
	return s.When(func(a Arrival) bool { return a.Time < d })
}

// Every follows s for d at the start of each period.
func (s Script) Every(period, d time.Duration) Script {
	return s.When(func(a Arrival) bool { return a.Time%period < d })
}

// Share follows s for a random share of requests, from 0 to 1.
func (s Script) Share(share float64) Script {
	return s.When(func(a Arrival) bool { return a.Rand.Float64() < share })
}
