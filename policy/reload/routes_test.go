package reload_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/policy"
)

func TestRoutesInTheFile(t *testing.T) {
	g := newGuard(t, search())
	must(t, apply(t, `search:
  routes:
    - match: POST /v1/reports/{id}
      timeout: {total: 2m}
      retry: {attempts: 2}
    - match: POST /graphql
      repeatable: true
  limit: {rate: 10, per_tenant: true}
`, g))
	want := search()
	retry := want.Retry
	retry.Attempts, want.Limit = 2, policy.Limit{Rate: 10, PerTenant: true}
	want.Routes = []policy.Route{
		{Match: "POST /v1/reports/{id}", Timeout: &policy.Timeout{Total: 2 * time.Minute}, Retry: &retry},
		{Match: "POST /graphql", Repeatable: true},
	}
	wantPolicy(t, g, want)

	for text, want := range map[string]string{
		"- match: /a\n  - match: /a":                  `line 4: search.routes[1].match must not conflict`,
		"- timeout: {total: 1s}":                      `line 3: search.routes[0].match must be a pattern`,
		"- POST /a":                                   `line 3: search.routes[0] must be keys with values, such as "match: …"`,
		"- match: /a\n    breaker: {failure_rate: 5}": `line 4: search.routes[0].breaker.failure_rate must be from 0 to 1`,
	} {
		if err := apply(t, "search:\n  routes:\n  "+text, g); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
	wantPolicy(t, g, want)
}
