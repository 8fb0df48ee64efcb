package redisstore_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
)

// lifeCycle takes a circuit through every state, with an idle instance watching.
func lifeCycle(t *testing.T, f *fleet, watch redisstore.Option) {
	t.Helper()
	f.policy.Limit = policy.Limit{Rate: 1000, Burst: 100, Concurrency: 100, Shared: true}
	watcher := f.join(watch)
	watcher.play("n")
	testkit.Equal(t, "admitted", f.oneCallEach("fffffs"), 5)
	awaitState(policy.Open, watcher)
	f.elapse(61 * time.Second)
	testkit.Equal(t, "admitted after the period", f.oneCallEach("ss"), 2)
	awaitState(policy.Closed, watcher)
	f.join().ForceOpen("{a}", "}b{", "c:d")
	awaitState(policy.Open, watcher)
	testkit.Equal(t, "admitted when forced", watcher.playOn("}b{", "s"), 0)
	testkit.Equal(t, "trouble with the store", watcher.log.Count("store"), 0)
}

func TestCluster(t *testing.T) {
	t.Parallel()
	needRedis(t)
	const slots = 16384
	nodes := make([]*server, 3)
	for i := range nodes {
		bus := freePort(t)
		nodes[i] = startConfigured(t, "cluster-enabled yes\ncluster-port "+bus)
		nodes[i].addDocumentedUser()
		nodes[i].do("cluster", "set-config-epoch", i+1)
		nodes[i].do("cluster", "addslotsrange", i*slots/3, (i+1)*slots/3-1)
		for _, earlier := range nodes[:i] {
			earlier.do("cluster", "meet", "127.0.0.1", portOf(nodes[i].addr), bus)
		}
	}
	for _, node := range nodes {
		testkit.Await(t, "the cluster forms", func() bool {
			return strings.Contains(node.client.ClusterInfo(context.Background()).Val(), "cluster_state:ok")
		})
	}
	var fleets sync.WaitGroup
	for _, name := range []string{"Twilio", "b", "{}", "}a{b}", "a:b"} {
		f := &fleet{t: t, policy: vendor(rateRule), connect: func() redis.UniversalClient {
			return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].addr}, Username: "holdfast", Password: "PASSWORD"})
		}}
		f.policy.Name = name
		fleets.Go(func() { lifeCycle(t, f, noPolls) })
	}
	fleets.Wait()
	for i, node := range nodes {
		node.forbadeNothing()
		if node.do("dbsize") == int64(0) {
			t.Errorf("node %d was not used", i)
		}
	}
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	needRedis(t)
	primary := startConfigured(t, "repl-diskless-sync-delay 0")
	replica := startConfigured(t, "replicaof 127.0.0.1 "+portOf(primary.addr))
	testkit.Await(t, "the replica follows", func() bool {
		return strings.Contains(replica.client.Info(context.Background(), "replication").Val(), "master_link_status:up")
	})
	sentinel := startConfigured(t, fmt.Sprintf("sentinel monitor main 127.0.0.1 %s 1", portOf(primary.addr)), "--sentinel")
	f := &fleet{t: t, policy: vendor(rateRule), connect: func() redis.UniversalClient {
		return redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.addr}})
	}}
	lifeCycle(t, f, noPolls)

	f.policy.Name = "across the failover"
	survivor := f.join(brisk)
	survivor.play("s")
	testkit.Await(t, "the failover starts", func() bool {
		return sentinel.client.Do(context.Background(), "sentinel", "failover", "main").Err() == nil
	})
	testkit.Await(t, "the replica takes over", func() bool {
		return strings.Contains(fmt.Sprint(sentinel.do("sentinel", "get-master-addr-by-name", "main")), portOf(replica.addr))
	})
	primary.stop()
	testkit.Equal(t, "admitted", survivor.play("nnn"), 3)
	f.oneCallEach("fffff")
	awaitState(policy.Open, survivor)
	awaitSharing(policy.Shared, survivor)
}
