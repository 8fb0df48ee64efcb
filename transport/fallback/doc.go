// Package fallback has ready-made answers for a call that was refused or has
// finally failed: a [Fixed] response, a second vendor or region ([Failover]), and
// the [LastGood] response to a GET.
//
// Each answer carries transport.FallbackHeader, and the failure still counts.
// Fallbacks are tried in the order of the options given to transport.New.
// For a stack made with transport.Chain, give the same options to [Layer].
package fallback
