// Package policy says what to do when a dependency is slow or failing, with no
// HTTP in its API.
//
// A [Policy] is plain data. A [Guard] applies one and holds the live state: the
// circuits, the retry budget and the counters. [Do] runs any function under a
// Guard; package transport does the same for HTTP requests.
package policy
