package transport

import (
	"github.com/holdfast/holdfast/internal/stage"
	"github.com/holdfast/holdfast/policy"
)

type stages = []stage.Stage

// Breaker returns the layer that counts calls in g, and refuses them with
// policy.ErrOpen while their circuit is open. A call counts when its response
// body ends or is closed; one with an error status, at once.
//
// rules may be nil, and must not change afterwards.
func Breaker(g *policy.Guard, rules *Rules) Layer {
	return newLayer("Breaker", g, rules.orStandard(), stages{stage.Breaker}, stages{stage.ObserveBreaker})
}

// Timeout returns the layer that applies the Total, Idle and Stream timeouts of
// g's policy. A 101 upgrade is released from them all.
func Timeout(g *policy.Guard) Layer {
	return newLayer("Timeout", g, nil, stages{stage.Timeout}, stages{stage.ObserveTimeout})
}

// Retry returns the layer that repeats failed attempts under g's policy, and holds them while the
// vendor looks down. It repeats a request only if that cannot duplicate its effect: the request is
// repeatable, it never left, it got a 429, or rules.Judge says so. It also keeps net/http from
// resending the others. The caller gets the last attempt's result.
//
// rules may be nil, and must not change afterwards.
func Retry(g *policy.Guard, rules *Rules) Layer {
	return newLayer(retryLayer, g, rules.orStandard(), stages{stage.Retry, stage.Race, stage.Hold}, stages{stage.ObserveRetry})
}

// Limit returns the layer that queues each attempt until the Limit section of g's policy lets
// it go, or refuses it with policy.ErrLimit. An attempt keeps its place until its response
// body ends. The layer belongs below [Retry].
//
// rules may be nil, and must not change afterwards.
func Limit(g *policy.Guard, rules *Rules) Layer {
	return newLayer("Limit", g, rules.orStandard(), stages{stage.Limit}, stages{stage.ObserveLimit})
}

// AttemptTimeout returns the layer that applies the Attempt timeout of g's
// policy. It belongs below [Retry].
func AttemptTimeout(g *policy.Guard) Layer {
	return newLayer("AttemptTimeout", g, nil, stages{stage.AttemptTimeout}, nil)
}
