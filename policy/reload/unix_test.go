//go:build unix

package reload_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/policy/reload"
)

func TestEndlessFilesAreRefused(t *testing.T) {
	fifo, huge := filepath.Join(t.TempDir(), "fifo"), write(t, filepath.Join(t.TempDir(), "huge"), "{}")
	must(t, syscall.Mkfifo(fifo, 0o600))
	must(t, os.Truncate(huge, 64<<30)) // sparse
	for path, want := range map[string]string{fifo: "not a regular file", huge: "larger than 1 MiB"} {
		if err := reload.Apply(path, newGuard(t, twilio())); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// The kubelet writes a new directory, and renames a link to it over ..data.
func TestWatchFollowsAConfigMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Chdir(t.TempDir())
		publish := func(total string) {
			must(t, os.Mkdir(".."+total, 0o700))
			write(t, ".."+total+"/p.yaml", withTotal(total))
			must(t, os.Symlink(".."+total, "..data_tmp"))
			must(t, os.Rename("..data_tmp", "..data"))
		}
		publish("1s")
		must(t, os.Symlink("..data/p.yaml", "p.yaml"))
		w := watch(t, "p.yaml")
		publish("2s")
		must(t, os.RemoveAll("..1s"))
		w.settle(2*time.Second, 2, 0)
	})
}
