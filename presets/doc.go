// Package presets has a ready configuration for each supported vendor: its
// timeouts, when its circuit opens, and which of its requests are safe to repeat.
//
//	t, err := transport.New(presets.Stripe())
//
// Each function returns a fresh value, which you may change before use. Turn the
// SDK's own retries off, or they multiply the kit's.
package presets
