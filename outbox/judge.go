package outbox

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/policy"
)

// reportLength is how many calls a report keeps.
const reportLength = 16

// outageCauses are of errors that a transport does not retry, since seconds will not mend
// them. Hours may, and the message is not to blame. A shutdown is what cancels a call.
var outageCauses = []string{"DNS lookup failed", "certificate not trusted", "cancelled"}

// facts are all that is known of one run of Send.
type facts struct {
	err     error
	calls   []policy.Call
	effect  policy.Effect
	writes  int   // seen by the writeCheck
	stopped error // why a write was unsafe
	putOff  bool  // a write was stopped for a reason that will pass
}

// An ending is how a run ended, apart from what it may have done on the way.
type ending int

const (
	succeeded ending = iota
	passing          // it failed in a way that time, or a person, can mend for all messages
	broken           // no request could be made of it
	unclear          // it failed, or may have, and nothing says why
	rejected         // it would end the same way again
)

// A verdict is what the facts of one run come to.
type verdict struct {
	ending                 ending
	doubt                  doubt
	maybeKeyed             bool
	tookKeyed, tookUnkeyed bool
	unseen                 bool // Send may have done something that neither the report nor the check saw
	ignoredRefusal         bool // Send returned nil after the vendor turned it down
	halfDone               bool // a write took effect, and the last is known not to have
	notBefore              time.Time
	detail                 string // holds no secret
}

// judge never takes silence for proof: what the report cannot account for is in doubt.
func judge(f facts) (v verdict) {
	for _, c := range f.calls {
		if c.NotBefore.After(v.notBefore) {
			v.notBefore = c.NotBefore
		}
		v.unseen = v.unseen || c.Route == "" // what policy.Do runs cannot be checked
	}
	writes := slices.DeleteFunc(slices.Clone(f.calls), isRead)
	unconfirmed := f.writes > 0 && len(writes) == 0 // they have left the report, or look like reads
	feigned := false                                // the last write had an answer that an SDK may mistake for a success
	unsure := false
	for _, c := range writes {
		unconfirmed = unconfirmed || c.Outcome != policy.CallSucceeded || c.FellBack
		feigned = c.FellBack || (c.Effect != policy.EffectYes && wasRedirected(c))
		unsure = unsure || c.Effect == policy.EffectPerhaps || c.FellBack
		v.addEffect(c.Effect, c.KeyLifetime > 0)
		if c.FellBack || c.Outcome == policy.CallUnderWay {
			v.doubt = mustAsk
		}
	}
	if len(f.calls) >= reportLength {
		v.addEffect(f.effect, false) // whether the earlier calls had keys is not known
	}
	if f.stopped == nil && f.err == nil && !f.putOff && !feigned && (f.effect == policy.EffectYes || !unconfirmed) {
		v.ending, v.unseen = succeeded, v.unseen || f.writes == 0
		return v
	}
	last := lastOf(f.calls)
	v.detail = describe(last)
	lastFailed := len(f.calls) > 0 && last.Outcome != policy.CallSucceeded && !last.FellBack
	turnedDown := last.Outcome == policy.CallRejected && !last.Transient && !badCredential(last)
	marked, isMarked := errors.AsType[*markedError](f.err)

	switch {
	case f.stopped != nil:
		v.ending, v.detail = rejected, strings.TrimPrefix(f.stopped.Error(), "outbox: ")
	case f.err == nil:
		// It may have ignored the failure, or found another way.
		v.ignoredRefusal = turnedDown
		v.ending, v.doubt, v.detail = unclear, mustAsk, "Send returned nil, but its write was not confirmed: "+v.detail
	case isMarked && marked.final:
		v.ending, v.detail = rejected, policy.Redact(marked).Error()
	case isMarked, f.putOff:
		v.ending, v.detail = passing, cmp.Or(v.detail, "Send put it off")
	case errors.Is(f.err, errPanic):
		v.ending, v.doubt, v.unseen, v.detail = unclear, mustAsk, true, "Send panicked"
	case !lastFailed, turnedDown && isRead(last): // a 404 may be just what Send was looking for
		v.ending, v.doubt, v.unseen = unclear, mustAsk, true
		v.detail = fmt.Sprintf("Send failed with a %T, and no call under its context explains that", f.err)
	case turnedDown:
		v.ending = rejected
	case last.Transient, last.Status != 0, slices.Contains(outageCauses, last.Cause):
		v.ending = passing
	default:
		v.ending = broken
	}
	if w := lastOf(writes); !unsure && w.Effect == policy.EffectNo && w.Outcome != policy.CallSucceeded {
		v.halfDone = v.tookUnkeyed || v.tookKeyed
	}
	return v
}

func lastOf(calls []policy.Call) (last policy.Call) {
	if len(calls) > 0 {
		last = calls[len(calls)-1]
	}
	return last
}

func (v *verdict) addEffect(effect policy.Effect, keyed bool) {
	switch took := effect == policy.EffectYes; {
	case effect == policy.EffectNo:
	case keyed:
		v.doubt, v.maybeKeyed, v.tookKeyed = max(v.doubt, keyedWrites), true, v.tookKeyed || took
	default:
		v.doubt, v.tookUnkeyed = mustAsk, v.tookUnkeyed || took
	}
}

// wasRedirected leaves out a 303, which says that the write was handled.
func wasRedirected(c policy.Call) bool {
	return slices.ContainsFunc(c.Steps, func(s policy.Step) bool { return s.Status/100 == 3 && s.Status != http.StatusSeeOther })
}

// badCredential goes by the status, since a preset for any vendor calls that a rejection.
func badCredential(c policy.Call) bool {
	return c.Status == http.StatusUnauthorized || c.Status == http.StatusProxyAuthRequired
}

// unheard reports whether c ended without the vendor's answer to what it asked.
func unheard(c policy.Call) bool {
	if badCredential(c) || c.Status == http.StatusForbidden {
		return true
	}
	return c.FellBack || c.Transient || (c.Outcome != policy.CallSucceeded && c.Outcome != policy.CallRejected)
}

func isRead(c policy.Call) bool {
	method, _, _ := strings.Cut(c.Route, " ")
	return c.Effect == policy.EffectNo && (method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions)
}

// describe returns the first line of a call's story.
func describe(c policy.Call) string {
	line, _, _ := strings.Cut(c.String(), "\n")
	return line
}
