package policy_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

// Each customer may spend 20 dollars in any 24 hours, counted in cents.
func ExampleContextWithCost() {
	cfg := presets.Default("reports")
	cfg.Limit = policy.Limit{Rate: 2000, Per: 24 * time.Hour, PerTenant: true, Shared: true}
	g, err := policy.NewGuard(cfg.Policy)
	if err != nil {
		log.Fatal(err)
	}
	for _, cents := range []int{1200, 1200, 800} {
		ctx := context.Background()
		ctx = policy.ContextWithTenant(ctx, "acme")
		ctx = policy.ContextWithCost(ctx, cents)
		_, err := policy.Do(ctx, g, func(context.Context) (string, error) { return "a report", nil })
		fmt.Println(cents, "refused:", errors.Is(err, policy.ErrLimit))
	}
	// Output:
	// 1200 refused: false
	// 1200 refused: true
	// 800 refused: false
}

// A quota of requests beside one of tokens takes two guards.
func ExampleContextWithCost_twoQuotas() {
	tokens, err := policy.NewGuard(policy.Policy{Name: "tokens", Limit: policy.Limit{Rate: 30_000, Per: time.Minute}})
	if err != nil {
		log.Fatal(err)
	}
	requests, err := policy.NewGuard(policy.Policy{Name: "requests", Limit: policy.Limit{Rate: 60, Per: time.Minute}})
	if err != nil {
		log.Fatal(err)
	}
	complete := func(ctx context.Context) (string, error) { // as a client on a transport would
		return policy.Do(ctx, requests, func(context.Context) (string, error) { return "an answer", nil })
	}
	ctx := context.Background()
	answer, err := policy.Do(policy.ContextWithCost(ctx, 1200), tokens, func(ctx context.Context) (string, error) {
		return complete(policy.ContextWithCost(ctx, 1))
	})
	fmt.Println(answer, err)
	// Output: an answer <nil>
}
