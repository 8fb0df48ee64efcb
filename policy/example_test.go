package policy_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/policy"
)

func ExampleDo() {
	g, err := policy.NewGuard(policy.Policy{
		Name:    "inventory",
		Timeout: policy.Timeout{Total: 5 * time.Second},
		Retry:   policy.Retry{Attempts: 3},
		Breaker: policy.Breaker{FailureRate: 0.5},
	})
	if err != nil {
		log.Fatal(err)
	}

	attempts := 0
	stock, err := policy.Do(context.Background(), g, func(context.Context) (int, error) {
		if attempts++; attempts == 1 {
			return 0, policy.Retryable(errors.New("connection reset"))
		}
		return 42, nil
	})
	fmt.Println(stock, err, attempts)
	// Output: 42 <nil> 2
}

func ExampleDoWithFallback() {
	g, err := policy.NewGuard(policy.Policy{Name: "rates", Timeout: policy.Timeout{Total: time.Second}})
	if err != nil {
		log.Fatal(err)
	}
	rate, fellBack, err := policy.DoWithFallback(context.Background(), g,
		func(context.Context) (float64, error) { return 0, errors.New("no answer") },
		func(context.Context, error) (float64, error) { return 1.25, nil },
	)
	fmt.Println(rate, fellBack, err)
	// Output: 1.25 true <nil>
}

func ExampleGuard_ForceOpen() {
	g, err := policy.NewGuard(policy.Policy{Name: "mail"},
		policy.WithLogger(slog.New(slog.DiscardHandler)),
		policy.WithListener(func(e policy.Event) { fmt.Println("event:", e.Kind) }),
	)
	if err != nil {
		log.Fatal(err)
	}
	g.ForceOpen()
	_, err = policy.Do(context.Background(), g, func(context.Context) (string, error) { return "sent", nil })
	fmt.Println(errors.Is(err, policy.ErrOpen), policy.NotSent(err))
	// Output:
	// event: opened
	// event: refused
	// true true
}

func ExampleGuard_Update() {
	g, err := policy.NewGuard(policy.Policy{Name: "search"}, policy.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Fatal(err)
	}
	p := g.Policy()
	p.Limit.Concurrency = 50
	p.Schedule = []policy.Period{
		{From: "22:00", To: "06:00", Zone: "Europe/London", Limit: &policy.Limit{Concurrency: 200}},
	}
	fmt.Println(g.Update(p))

	p.Breaker.FailureRate = 50
	fmt.Println(g.Update(p))
	// Output:
	// <nil>
	// holdfast: invalid policy "search": Breaker.FailureRate must be from 0 to 1 (0.5 is half), not 50
}
