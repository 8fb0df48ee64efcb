// Package redisstore shares circuits and limits through Redis or Valkey, so that many
// processes act as one.
//
//	store := redisstore.New(client)
//	defer store.Close()
//	t, err := transport.New(presets.Twilio(), policy.WithStore(store))
//
// docs/redis.md says how to run it, and docs/redis-format.md what it stores.
//
// # How a fleet decides
//
// A fleet opens on the calls of all its instances, which get 50 ms to report their successes
// and their calls under way. One instance cannot open it, and the tally must trip every Breaker
// that is in use. Under Retry.Hold it opens when an outage outlasts the hold, and sooner only if no
// call is waiting and none has succeeded lately. Instances then get half of [WithTimeout] to say so,
// up to a second.
//
// Only whole circuits are shared. Failures count for the fleet only if what they have in common,
// such as a route or a tenant, covers every success within the window.
//
// When a probe fails, instances that have gone longer without a failure may still send their
// own, so that broken instances cannot keep the rest out. A dead vendor may therefore get a few
// probes in each period.
//
// Of two manual settings, the one made later wins.
//
// # Shared limits
//
// Under Limit.Shared, every attempt asks Redis before it starts. Those that arrive while a
// request is out go together in the next. An attempt that must wait for the rate is given its
// time to start; one that must wait for a place asks again, and a clearly longer wait on another
// instance goes first. Where instances disagree on the limit, each goes by its own.
//
// Limit.Queue stays each instance's own, and waiting for Redis takes no place in it. Even if it
// is negative, an attempt waits for a rate that has room within about 50 ms.
//
// # When a call waits
//
// A healthy call on a guard that is in use makes no round trip. A call waits for Redis when
// it is the first after a start, an idle spell or a change to its circuit. It also waits when
// it fails, ends a run of failures or probes. So a process may exit as soon
// as its only call returns. [WithTimeout] bounds each wait. A wait before the work takes at
// most a tenth of the caller's deadline, and none of Timeout.Total.
//
// The wait for a shared limit is part of Timeout.Total. If Redis takes half of the time that is
// left, the attempt goes as it would in an outage.
//
// # When Redis fails
//
//   - If it is stopped, frozen or slow, no call waits for it. Each instance goes by its own
//     breaker, and an open period runs to its end. A manual setting made meanwhile is sent
//     later. A shared limit is divided by the number of instances lately seen.
//   - If it refuses writes, the same holds, but every instance still reads the manual settings.
//   - If it loses its data, counting starts again, and running instances put the manual
//     settings back within an interval. They also put back the places that they hold, and what
//     they know was spent of a quota.
//   - If it drops or forbids pub/sub, changes arrive with the next poll, and the fleet may
//     judge with as few as half of its successes.
//   - If it holds a damaged value, the instance that finds it deletes it and warns.
//
// go-redis logs each failed dial to standard error. redis.SetLogger redirects that.
package redisstore
