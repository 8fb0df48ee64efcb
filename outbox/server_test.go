package outbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/holdfast/holdfast/internal/testkit"
)

// One Postgres server, on a Unix socket, serves all the tests. Each has a schema of its own.
var (
	startPostgresOnce = sync.OnceValues(startPostgres)
	stopPostgres      = func() {}
	schemas           atomic.Int64
)

func TestMain(m *testing.M) {
	if os.Getenv(childSetup) != "" {
		runChild()
	}
	defer func() { stopPostgres() }()
	m.Run()
}

func newSchema() string { return fmt.Sprint("test", schemas.Add(1)) }

func postgresPrograms() (dir string) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps it off the PATH
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return ""
	}
	return filepath.Dir(found[len(found)-1])
}

func postgresURL(t testing.TB) string {
	t.Helper()
	if postgresPrograms() == "" {
		if os.Getenv("CI") == "true" {
			t.Fatal("Postgres's initdb is not installed")
		}
		t.Skip("Postgres's initdb is not installed")
	}
	url, err := startPostgresOnce()
	must(t, err)
	return url
}

func postgresPool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), postgresURL(t))
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func startPostgres() (url string, err error) {
	dir, err := os.MkdirTemp("", "pg")
	if err != nil {
		return "", err
	}
	stopPostgres = func() { _ = os.RemoveAll(dir) }
	data := filepath.Join(dir, "data")
	initdb := exec.Command(filepath.Join(postgresPrograms(), "initdb"), "-D", data, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	server := exec.Command(filepath.Join(postgresPrograms(), "postgres"), "-D", data, "-k", dir, "-c", "listen_addresses=")
	if err := dropRoot(dir, initdb, server); err != nil {
		return "", err
	}
	if out, err := initdb.CombinedOutput(); err != nil {
		return "", fmt.Errorf("initdb: %w: %s", err, out)
	}
	var log testkit.Log
	server.Stderr = &log
	if err := server.Start(); err != nil {
		return "", err
	}
	stopPostgres = func() {
		_ = server.Process.Signal(os.Interrupt)
		_, _ = server.Wait(), os.RemoveAll(dir)
	}
	url = "postgres://test@/postgres?host=" + dir
	if !testkit.Eventually(func() bool { return log.Count("ready to accept") > 0 }) {
		return "", fmt.Errorf("postgres did not start: %s", log.String())
	}
	conn, err := pgx.Connect(context.Background(), url)
	if err != nil {
		return "", err
	}
	return url, conn.Close(context.Background())
}
