package transport

import (
	"net/url"
	"strings"

	"github.com/holdfast/holdfast/policy"
)

// Breaker returns the layer that counts calls in g, and refuses them with
// policy.ErrOpen while their circuit is open. A call counts when its response
// body ends or is closed; one with an error status, at once.
//
// rules may be nil, and must not change afterwards.
func Breaker(g *policy.Guard, rules *Rules) Layer {
	return stageLayer(breakerStage, g, rules.orStandard())
}

// circuitKey returns the circuit of a request for u, the same however its host is spelt.
func (r *Rules) circuitKey(u *url.URL) string {
	if r.OneCircuit {
		return ""
	}
	host := strings.ToLower(u.Host)
	if u.Scheme == "https" {
		return strings.TrimSuffix(host, ":443")
	}
	return strings.TrimSuffix(host, ":80")
}
