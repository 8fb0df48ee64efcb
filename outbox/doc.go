// Package outbox keeps messages on disk until their vendor has taken them, so that an
// alert or a payment outlasts an outage, a restart or a crash, and takes effect once.
//
// Open a [Box], [Register] a function for each kind of message, and enqueue its arguments.
// The function calls the vendor's SDK through a holdfast transport, and must pass its
// context to every call. The report of those calls decides what happens next: the message
// is done, waits, is sent again under the same idempotency key, or is set aside for a person.
//
// For webhooks, [InOrder] keeps each customer's messages in order, and Kind.AtLeastOnce sends a
// message in doubt again under the same [MessageID].
//
// The queue is River (riverqueue.com), on one SQLite file or on Postgres.
package outbox
