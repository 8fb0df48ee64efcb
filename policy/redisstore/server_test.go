package redisstore_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/testkit"
)

// A server is a redis-server of the test's own.
type server struct {
	t      testing.TB
	addr   string
	args   []string
	cmd    *exec.Cmd
	client *redis.Client // for the test to look and meddle with
}

func needRedis(t testing.TB) {
	if _, err := exec.LookPath("redis-server"); err == nil {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("CI needs redis-server on PATH")
	}
	t.Skip("needs redis-server on PATH")
}

var portsTried atomic.Int64

// freePort returns one that stays free while its server starts or is stopped. The system could give
// one of its own choosing to another test meanwhile, so these are below its range, and used once.
func freePort(t testing.TB) (port string) {
	const first, count = 10_000, 20_000
	testkit.Await(t, "a port is free", func() bool {
		port = fmt.Sprint(first + (int64(os.Getpid())*1009+portsTried.Add(1))%count)
		l, err := net.Listen("tcp", "127.0.0.1:"+port)
		return err == nil && l.Close() == nil
	})
	return port
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

func startServer(t testing.TB) *server { return startConfigured(t, "") }

func startConfigured(t testing.TB, config string, args ...string) *server {
	needRedis(t)
	s := &server{t: t}
	dir, port := t.TempDir(), freePort(t)
	file := filepath.Join(dir, "redis.conf")
	testkit.Must(t, os.WriteFile(file, fmt.Appendf(nil, "bind 127.0.0.1\nport %s\ndir %q\n%s\n", port, dir, config), 0o600))
	s.addr, s.args = "127.0.0.1:"+port, append([]string{file}, args...)
	s.start()
	s.client = redis.NewClient(&redis.Options{Addr: s.addr})
	t.Cleanup(func() {
		s.client.Close()
		s.stop()
	})
	return s
}

// start starts the server with no data.
func (s *server) start() {
	s.cmd = exec.Command("redis-server", s.args...)
	testkit.Must(s.t, s.cmd.Start())
	testkit.Await(s.t, "Redis listens", func() bool {
		conn, err := net.Dial("tcp", s.addr)
		return err == nil && conn.Close() == nil
	})
}

func (s *server) stop() {
	if s.cmd != nil {
		kill(s.cmd)
		s.cmd = nil
	}
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may be gone already
	_ = cmd.Wait()
}

func (s *server) do(args ...any) any {
	s.t.Helper()
	v, err := s.client.Do(context.Background(), args...).Result()
	testkit.Must(s.t, err)
	return v
}

func (s *server) field(key, name string) string {
	return s.client.HGet(context.Background(), key, name).Val()
}
