// Package postgres runs one Postgres server, on a Unix socket, for all the tests of a package.
package postgres

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit"
)

var (
	startOnce = sync.OnceValues(start)
	stop      = func() {}
)

// URL starts the server if need be. It skips the test if Postgres is not installed, except in CI.
func URL(t testing.TB) string {
	t.Helper()
	if programs() == "" {
		if os.Getenv("CI") == "true" {
			t.Fatal("Postgres's initdb is not installed")
		}
		t.Skip("Postgres's initdb is not installed")
	}
	url, err := startOnce()
	testkit.Must(t, err)
	return url
}

// Stop ends the server and deletes its files. Call it at the end of TestMain.
func Stop() { stop() }

func programs() (dir string) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps it off the PATH
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return ""
	}
	return filepath.Dir(found[len(found)-1])
}

func start() (url string, err error) {
	dir, err := os.MkdirTemp("", "pg")
	if err != nil {
		return "", err
	}
	stop = func() { _ = os.RemoveAll(dir) }
	data := filepath.Join(dir, "data")
	initdb := exec.Command(filepath.Join(programs(), "initdb"), "-D", data, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync") //nolint:gosec // the machine's own Postgres
	server := exec.Command(filepath.Join(programs(), "postgres"), "-D", data, "-k", dir, "-c", "listen_addresses=")                                //nolint:gosec // likewise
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
	stop = func() {
		_ = server.Process.Signal(os.Interrupt)
		_, _ = server.Wait(), os.RemoveAll(dir)
	}
	url = "postgres://test@/postgres?host=" + dir
	if !testkit.Eventually(func() bool { return log.Count("ready to accept") > 0 }) {
		return "", fmt.Errorf("postgres did not start: %s", log.String())
	}
	return url, nil
}
