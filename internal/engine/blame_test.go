package engine

import (
	"testing"
	"time"
)

func TestBlame(t *testing.T) {
	const second = time.Second
	late := func(had, silence time.Duration, e Evidence) facts {
		return facts{Evidence: e, outOfTime: true, timedOut: true, had: had, silence: silence, fair: 10 * second}
	}
	for name, test := range map[string]struct {
		facts facts
		want  Fault
	}{
		"a broken connection":                      {facts{}, Unavailable},
		"a broken connection during a slow upload": {facts{Evidence: Evidence{CallersTurn: true}}, Unavailable},
		"no connection":                            {facts{Evidence: Evidence{Unconnected: true}}, Unreachable},
		"our refusal":                              {facts{refused: true, Evidence: Evidence{Unconnected: true}}, Ours},
		"a malformed request":                      {facts{Evidence: Evidence{BadRequest: true}}, Ours},
		"a cancellation":                           {facts{Evidence: Evidence{Cancelled: true}}, Ours},
		"an attempt timeout, however short":        {facts{timedOut: true, had: second, fair: 10 * second}, Unavailable},
		"an attempt timeout in a hook":             {facts{timedOut: true, Evidence: Evidence{CallersTurn: true}}, Ours},
		"silence for a fair time":                  {late(10*second, 10*second, Evidence{}), Unavailable},
		"silence for less":                         {late(9*second, 9*second, Evidence{}), Ours},
		"a dial that is never answered":            {late(30*second, 30*second, Evidence{Unconnected: true}), Unreachable},
		"http.Client's timeout, which cancels too": {late(30*second, 30*second, Evidence{Cancelled: true}), Unavailable},
		"a caller that reads slowly":               {late(30*second, 30*second, Evidence{CallersTurn: true}), Ours},
		"a body that is still flowing":             {late(30*second, second, Evidence{}), Ours},
		"a body that has stalled":                  {late(30*second, 20*second, Evidence{}), Unavailable},
	} {
		if got := blame(test.facts); got != test.want {
			t.Errorf("%s: got fault %d, want %d", name, got, test.want)
		}
	}
}
