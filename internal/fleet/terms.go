package fleet

import (
	"fmt"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// Terms returns the parts of r on which a fleet should agree. The text is stored,
// and the store reads it as far as alert, so new terms go at the end.
func Terms(r *breaker.Rule) string {
	decimal := func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
	return fmt.Sprintf("rate=%s,min=%d,run=%d,window=%ss,alert=%t,reset=%ss,probes=%d",
		decimal(r.FailureRate), r.MinCalls, r.Consecutive, decimal(r.Window.Seconds()), r.Alert, decimal(r.Reset.Seconds()), r.Probes)
}

// A ruleWatch notices that another instance goes by a different rule.
type ruleWatch struct {
	terms    string
	changed  time.Time // zero if the guard has had no other
	reported bool
}

// use notes the guard's own rule.
func (w *ruleWatch) use(now time.Time, r *breaker.Rule) {
	switch terms := Terms(r); w.terms {
	case terms:
	case "":
		w.terms = terms
	default:
		*w = ruleWatch{terms: terms, changed: now}
	}
}

// checkRule reports a disagreement, once for each rule that the guard itself has. After a
// change of policy, the others get a few polls to make the same change.
func (s *Syncer) checkRule(now time.Time, rule *breaker.Rule, v *View) {
	w := &s.rules
	if v.OtherRule == "" || w.reported || !rule.On() || Terms(rule) != w.terms || now.Add(-v.OtherRuleAge).Sub(w.changed) < missedPolls*s.client.interval {
		return
	}
	w.reported = true
	s.guard.Report(Event{
		Kind:  StoreMisconfigured,
		Cause: "instances disagree on the breaker's rule: this one has " + w.terms + " and another has " + v.OtherRule,
	})
}
