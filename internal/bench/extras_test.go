package bench

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/dashboard"
)

// BenchmarkParallelRedis shares holdfast's circuit through Redis. The peers stay local.
func BenchmarkParallelRedis(b *testing.B) {
	store := redisstore.New(startRedis(b))
	eachContender(b, "GET-64-goroutines-Redis", func(b *testing.B, c contender) {
		rt := c.wrap(b, newStub(), nil)
		if c.name == holdfast.name {
			rt = newHoldfast(b, presets.Default("api"), newStub(), nil, policy.WithStore(store))
		}
		callInParallel(b, 64, rt, apiURL)
	})
}

func startRedis(b *testing.B) *redis.Client {
	socket := filepath.Join(b.TempDir(), "redis")
	server := exec.Command("redis-server", "--port", "0", "--unixsocket", socket, "--save", "")
	if err := server.Start(); err != nil {
		b.Skip("this row needs redis-server:", err)
	}
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket})
	b.Cleanup(func() {
		_, _, _ = client.Close(), server.Process.Kill(), server.Wait()
	})
	if err := client.Ping(b.Context()).Err(); err != nil { // the client redials until the server is up
		b.Fatal(err)
	}
	return client
}

// BenchmarkParallelDashboard has ten viewers watch 1,000 circuits, each once a second.
func BenchmarkParallelDashboard(b *testing.B) {
	eachContender(b, "GET-64-goroutines-dashboard", func(b *testing.B, c contender) {
		rt := c.wrap(b, newStub(), nil)
		for i := range 1000 {
			if err := newCaller(context.Background(), b, http.MethodGet, fmt.Sprintf("https://host%d.test/", i), nil).call(rt); err != nil {
				b.Fatal(err)
			}
		}
		if t, ok := rt.(*transport.Transport); ok {
			go watch(b.Context(), dashboard.Handler([]*policy.Guard{t.Guard()}))
		}
		callInParallel(b, 64, rt, apiURL)
	})
}

func watch(ctx context.Context, page http.Handler) {
	for ticks := time.Tick(time.Second / 10); ctx.Err() == nil; <-ticks {
		page.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/?get=live", nil))
	}
}
