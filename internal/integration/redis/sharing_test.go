package redis_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/jarcoal/httpmock"
	"github.com/redis/go-redis/v9"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
	"github.com/holdfast/holdfast/policy/reload"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func withStore(t *testing.T, server *miniredis.Miniredis) policy.Option {
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { client.Close() })
	store := redisstore.New(client, redisstore.WithTimeout(time.Second), redisstore.WithInterval(20*time.Millisecond))
	t.Cleanup(store.Close)
	return policy.WithStore(store)
}

func TestForceOpenOfAFileStaysOutOfTheStore(t *testing.T) {
	server, search := miniredis.RunT(t), presets.Default("search").Policy
	g, other := rig.Guard(t, search, withStore(t, server)), rig.Guard(t, search, withStore(t, server))
	apply := func(text string) {
		path := filepath.Join(t.TempDir(), "policy.yaml")
		testkit.Must(t, os.WriteFile(path, []byte(text), 0o600))
		testkit.Must(t, reload.Watcher{Logger: testkit.Quiet}.Apply(path, g))
	}
	refused := func(g *policy.Guard) (keys string) {
		for _, key := range []string{"a", "b", "c"} {
			_, err := policy.Do(policy.ContextWithCircuit(t.Context(), key), g, func(context.Context) (int, error) { return 0, nil })
			if errors.Is(err, policy.ErrOpen) {
				keys += key
			}
		}
		return keys
	}

	apply("search: {force_open: true}")
	other.Release()
	testkit.Equal(t, "refused where the file is", refused(g), "abc")
	testkit.Equal(t, "refused elsewhere", refused(other), "")
	apply("{}")
	testkit.Equal(t, "refused once the file is empty", refused(g), "")
}

func TestSharingMetricFollowsTheStore(t *testing.T) {
	server, reader, vendor := miniredis.RunT(t), sdkmetric.NewManualReader(), httpmock.NewMockTransport()
	vendor.RegisterNoResponder(httpmock.NewStringResponder(200, "ok"))
	tr := rig.Transport(t, rig.NoHold(presets.Twilio()), transport.WithBase(vendor), withStore(t, server),
		otelx.Instrument(otelx.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))))

	for _, step := range []struct{ fault, want string }{{"", "shared"}, {"ERR down", "degraded"}, {"", "shared"}} {
		server.SetError(step.fault)
		testkit.Await(t, "the only circuit is "+step.want, func() bool {
			testkit.Must(t, testkit.Get(t.Context(), tr.Client(), rig.URL))
			return maps.Equal(circuitsBySharing(t, reader), map[string]int64{"Twilio " + step.want: 1})
		})
	}
}

// circuitsBySharing returns the counts that are not zero, by guard and state of sharing.
func circuitsBySharing(t *testing.T, reader sdkmetric.Reader) map[string]int64 {
	var collected metricdata.ResourceMetrics
	testkit.Must(t, reader.Collect(t.Context(), &collected))
	counts := map[string]int64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name != "holdfast.circuit.sharing" {
				continue
			}
			for _, p := range m.Data.(metricdata.Sum[int64]).DataPoints {
				name, _ := p.Attributes.Value("holdfast.name")
				sharing, _ := p.Attributes.Value("holdfast.sharing")
				if p.Value != 0 {
					counts[name.AsString()+" "+sharing.AsString()] += p.Value
				}
			}
		}
	}
	return counts
}
