// Package fleet shares circuits between processes, through a store.
//
// A [Client] is one process's place in the fleet. Each guard that joins it gets a
// [Syncer], and wraps each of its breakers in a [Circuit]. A call leaves what the
// store must learn in the circuit's next batch, and waits for the store only if it
// has to. The syncer's one goroutine sends the batches to the [Backend], a request
// at a time, and applies each reply to the breakers.
//
// The breakers go on counting this process's calls, so they can carry on alone
// whenever the store fails.
//
// A gate whose limits are shared asks the backend by itself, through [Syncer.ShareLimit].
//
// Locks are taken in this order: Syncer.manual.mu, the guard's own, a breaker's, a gate's,
// Syncer.mu, Client.mu.
package fleet
