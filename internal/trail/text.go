package trail

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/call"
)

// Outcome returns one word for how the call ended.
func (r *Record) Outcome() string {
	switch {
	case !r.Ended:
		return "under way"
	case r.Fault == call.NoFault && r.Rejected:
		return "rejected"
	case r.Fault == call.NoFault:
		return "succeeded"
	case r.Fault == call.Throttled:
		return "throttled"
	default:
		return "failed"
	}
}

// String tells the call's story in a few lines.
func (r *Record) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%q", r.Guard)
	if r.Route != "" {
		fmt.Fprintf(&b, " %s", r.Route)
	}
	fmt.Fprintf(&b, ": %s after %v", r.Outcome(), rounded(r.Took))
	if what := describeResult(r.Status, r.Cause); what != "" {
		fmt.Fprintf(&b, " (%s)", what)
	}
	fmt.Fprintf(&b, "; took effect: %v", r.Effect)
	for i, s := range r.Steps {
		if i == firstSteps && r.Omitted > 0 {
			fmt.Fprintf(&b, "\n  … %d more steps", r.Omitted)
		}
		fmt.Fprintf(&b, "\n  +%v %v", rounded(s.Began.Sub(r.Began)), Describe(s))
	}
	if r.Stop != call.NoStop {
		fmt.Fprintf(&b, "\n  stopped: %s", r.Stop)
	}
	if r.Part != "" {
		fmt.Fprintf(&b, "\n  in an outage of: %s", r.Part)
	}
	if r.FellBack {
		b.WriteString("\n  a fallback answered")
	}
	for _, would := range r.Would {
		fmt.Fprintf(&b, "\n  only observing: it would have been %s", would)
	}
	return b.String()
}

// Describe puts a step into words.
func Describe(s call.Step) string {
	took := rounded(s.Took)
	switch s.Kind {
	case call.BackoffWait:
		return fmt.Sprintf("waited %v: backoff", took)
	case call.VendorWait:
		return fmt.Sprintf("waited %v: the vendor asked for that", took)
	case call.LimitWait:
		return fmt.Sprintf("waited %v: queued for the limits", took)
	case call.HoldWait:
		if s.Cause == "" {
			return fmt.Sprintf("waited %v: calls were resuming by degrees", took)
		}
		return fmt.Sprintf("waited %v: held while the vendor was down (%s)", took, s.Cause)
	}
	text := fmt.Sprintf("%s took %v: %s", s.Kind, took, cmp.Or(describeResult(s.Status, s.Cause), "done"))
	if s.After > 0 {
		text += fmt.Sprintf(", retry after %v", rounded(s.After))
	}
	return text
}

func describeResult(status int, cause string) string {
	if cause == "" && status != 0 {
		return "status " + strconv.Itoa(status)
	}
	return cause
}

func rounded(d time.Duration) time.Duration {
	if d >= 10*time.Second {
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Millisecond)
}
