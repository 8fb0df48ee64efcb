// Package fallback has ready-made answers for a call that was refused or has finally failed: a
// [Fixed] response, a second vendor or region ([Failover]), and the [LastGood] response to a
// GET.
//
//	t, err := transport.New(presets.Default("rates"), fallback.LastGood(fallback.Cache{MaxAge: time.Hour}))
//
// Fallbacks are tried in the order of the options. Each answer carries
// [transport.FallbackHeader], and the failure still counts. For a stack made with
// transport.Chain, give the same options to [Layer].
//
// # What Failover sends
//
// The secondary gets the method and the body, including any credential in the body, and what
// [Secondary] lists. It never gets userinfo, Host, trailers or what Rules.Sign adds. Its
// Set-Cookie is removed. To translate between two APIs, wrap its Transport.
//
// A write that may have been sent does not fail over, even a PUT, because the secondary cannot
// know what the first vendor did. Nor does a request that follows a redirect, or whose body
// cannot be read again.
//
// An idempotency key is a header with "idempoten" in its name, PayPal-Request-Id or
// Repeatability-Request-ID. One that holdfast adds does not count. If your keys travel in the
// body, keep those writes from the secondary with Match.
//
// # What LastGood keeps
//
// Every request header must match, except trace ids, request ids, idempotency keys and
// Cache.IgnoreHeaders. Baggage, X-Amzn-Trace-Id and X-Datadog-Tags count, because they can name
// a user. So a header that changes on each call, such as a signature, never matches. Only a
// hash of the request is kept.
//
// Cache.MaxAge overrides max-age, no-cache and must-revalidate. Besides the cases that
// [LastGood] lists, it never keeps a redirect, a GET with a body, a response with trailers or
// with Vary on * or an ignored header, or a body that is not provably whole. Close waits up to
// 10 ms for the last 512 bytes, which a JSON decoder may leave unread. When memory is full the
// oldest go first, and responses that are still being recorded may take half of it.
//
// Without Cache.Scope, a base that takes any value from the context, such as a request id to
// log, stops the recording. Put such a layer above the transport. If the base looks for a value
// and finds none, the response is served only to callers who have none either.
//
// # What LastGood forgets
//
//   - After a 401, or anything judged an AccountFailure: every response from that host with
//     the same credentials, tenant and scope. Credentials are the userinfo, and the headers
//     (or else query parameters) with auth, cookie, key, passw, secret, session or token in
//     their names. If there are none, only that URL.
//   - After a 404, a 410, or a read's 403 or Rejected answer: that URL, for that user.
//   - After a write that is answered below 400, even by a fallback: that path, for every user.
//   - After a newer answer below 400 that cannot be kept: that request.
//   - After a throttle or the vendor's failure: nothing.
package fallback
