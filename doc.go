// Package holdfast is a kit of http.RoundTripper layers that sits in front of
// vendor SDKs, so that an outage causes no hung request, no flood of calls or
// logs, no duplicate side effect and no leaked secret.
//
//	t, err := transport.New(presets.Stripe())
//	client := t.Client() // hand this to the SDK
//
// This package holds only the overview. The code is in:
//
//   - [github.com/holdfast/holdfast/presets]: a configuration for each vendor
//   - [github.com/holdfast/holdfast/transport]: the layers, and the function that stacks them
//   - [github.com/holdfast/holdfast/policy]: timeouts, retries and the breaker, for any function
package holdfast
