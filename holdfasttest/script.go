package holdfasttest

import "time"

// A Step is one part of a script: a [Behavior], or what its For or Times returns.
type Step interface{ step() step }

type step struct {
	behavior Behavior
	endless  bool
	lasts    time.Duration
	times    int
}

func (s step) step() step     { return s }
func (b Behavior) step() step { return step{behavior: b, endless: true} }

// For is a step that lasts for d, whether or not requests come.
func (b Behavior) For(d time.Duration) Step { return step{behavior: b, lasts: d} }

// Times is a step that lasts for n requests.
func (b Behavior) Times(n int) Step { return step{behavior: b, times: n} }

// A script is the steps that are not yet over.
type script struct {
	steps []step
	began time.Time // the first of them
}

// next returns the behavior for a request that arrives now.
func (s *script) next(now time.Time) Behavior {
	for ; len(s.steps) > 0; s.steps = s.steps[1:] {
		first := &s.steps[0]
		switch end := s.began.Add(max(first.lasts, 0)); {
		case first.endless || now.Before(end):
			return first.behavior
		case first.times > 0:
			first.times--
			s.began = now
			return first.behavior
		default:
			s.began = end
		}
	}
	return serve
}
