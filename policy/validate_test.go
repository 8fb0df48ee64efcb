package policy_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/policy"
)

func TestValidateNamesTheWrongField(t *testing.T) {
	for want, p := range map[string]policy.Policy{
		"Retry.MinTimeShare must be from 0 to 1":   {Retry: policy.Retry{Attempts: 2, MinTimeShare: 50}},
		"Breaker.FirstReset must not exceed Reset": {Breaker: policy.Breaker{FailureRate: 0.5, Reset: time.Second, FirstReset: time.Minute}},
		"Breaker.Consecutive must be set":          {Breaker: policy.Breaker{Alert: true}},
		"Limit.Rate must be a number":              {Limit: policy.Limit{Rate: math.NaN()}},
		"Schedule must have at most":               {Schedule: make([]policy.Period, 10_000)},
		"Routes must have at most":                 {Routes: make([]policy.Route, 10_000)},
	} {
		p.Name = "api"
		if err := p.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
