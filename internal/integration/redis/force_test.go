package redis_test

import (
	"errors"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func TestAURLThatAScriptForcedOpenStopsAProcessFromItsFirstCall(t *testing.T) {
	server := miniredis.RunT(t)
	start := func() *rig.Rig { return rig.New(t, presets.Twilio(), holdfasttest.Healthy, withStore(t, server)) }
	start().Guard().ForceOpen("https://VENDOR.test/v1")
	r := start()
	for range 2 {
		if err := r.Try(t.Context()); !errors.Is(err, policy.ErrOpen) {
			t.Errorf("got %v, want ErrOpen", err)
		}
	}
	testkit.Equal(t, "refusals", r.Stats().Rejects, 2)
	testkit.Must(t, testkit.Get(t.Context(), r.Client(), "https://vendor.test/v2"))

	start().Guard().Release("Vendor.Test/V1/")
	testkit.Await(t, "the release", func() bool { return r.Try(t.Context()) == nil })
}
