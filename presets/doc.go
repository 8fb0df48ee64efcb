// Package presets has a ready configuration for each supported vendor: its timeouts, when its
// circuit opens, and which of its requests are safe to repeat. [Default] suits any other API.
//
//	t, err := transport.New(presets.Stripe())
//
// Each function returns a fresh value, which you may change before use. Turn the SDK's own
// retries off, or they multiply holdfast's. Call the vendor's Check function at start-up,
// to find a missing or mistyped credential early.
//
// Unlike Default, the presets of API vendors send no trace headers, and count a 401 as a
// failure of its credential. They follow no redirect, except for GitHub, Slack's files and Twilio's media.
package presets
