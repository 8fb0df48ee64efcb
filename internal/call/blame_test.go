package call

import (
	"testing"
	"time"
)

func TestBlame(t *testing.T) {
	const second = time.Second
	late := func(had, silence time.Duration, f Facts) Facts {
		f.OutOfTime, f.TimedOut, f.Had, f.Silence, f.Fair = true, true, had, silence, 10*second
		return f
	}
	for name, test := range map[string]struct {
		Facts Facts
		want  Fault
	}{
		"a broken connection":                      {Facts{}, Unavailable},
		"a broken connection during a slow upload": {Facts{CallersTurn: true}, Unavailable},
		"no connection":                            {Facts{Unconnected: true}, Unreachable},
		"our refusal":                              {Facts{Refused: true, Unconnected: true}, Ours},
		"a malformed request":                      {Facts{BadRequest: true}, Ours},
		"a cancellation":                           {Facts{Cancelled: true}, Ours},
		"an attempt timeout, however short":        {Facts{TimedOut: true, Had: second, Fair: 10 * second}, Unavailable},
		"an attempt timeout in a hook":             {Facts{TimedOut: true, CallersTurn: true}, Ours},
		"silence for a fair time":                  {late(10*second, 10*second, Facts{}), Unavailable},
		"silence for less":                         {late(9*second, 9*second, Facts{}), Ours},
		"a dial that is never answered":            {late(30*second, 30*second, Facts{Unconnected: true}), Unreachable},
		"http.Client's timeout, which cancels too": {late(30*second, 30*second, Facts{Cancelled: true}), Unavailable},
		"a caller that reads slowly":               {late(30*second, 30*second, Facts{CallersTurn: true}), Ours},
		"a body that is still flowing":             {late(30*second, second, Facts{}), Ours},
		"a body that has stalled":                  {late(30*second, 20*second, Facts{}), Unavailable},
	} {
		if got := Blame(test.Facts); got != test.want {
			t.Errorf("%s: got fault %d, want %d", name, got, test.want)
		}
	}
}
