package otelx_test

import (
	"slices"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
	"github.com/holdfast/holdfast/presets"
)

func TestSharingFollowsTheStore(t *testing.T) {
	const sharing = "holdfast.circuit.sharing"
	r, server := newRecorder(t), miniredis.RunT(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()
	store := redisstore.New(client, redisstore.WithTimeout(time.Second), redisstore.WithInterval(20*time.Millisecond))
	defer store.Close()
	g := r.guard(rig.NoHold(presets.Twilio()).Policy, policy.WithStore(store))

	for _, step := range []struct{ fault, want string }{{"", "shared"}, {"ERR down", "degraded"}, {"", "shared"}} {
		server.SetError(step.fault)
		testkit.Eventually(func() bool {
			succeed(t.Context(), g)
			return slices.ContainsFunc(r.points(sharing), func(p point) bool { return p.attrs["holdfast.sharing"] == step.want && p.value > 0 })
		})
		r.expect(1, sharing, "holdfast.name=Twilio", "holdfast.sharing="+step.want)
		r.expect(1, sharing)
	}
}
