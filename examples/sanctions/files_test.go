//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestShrunkenListIsRefusedUntilAccepted(t *testing.T) {
	s := newSite(t)
	s.sync(published(list(5000)), list(5000))
	s.sync(published(list(4500)), list(4500))
	s.serve(published(list(1)))
	if err := s.run(t.Context()); err == nil {
		t.Error("a list of one entry was accepted")
	}
	s.wantFile(list(4500))
	if alerts := s.alerted(); len(alerts) != 1 || !strings.Contains(alerts[0], "from 4500 entries to 1") {
		t.Errorf("got the alerts %q", alerts)
	}
	s.exec(t.Context(), 0, "entries=1", "-accept-shrink")
	s.wantFile(list(1))
}

func TestSymlinkStaysALink(t *testing.T) {
	s, target := newSite(t), filepath.Join(t.TempDir(), "real.xml")
	relative, err := filepath.Rel(filepath.Dir(s.path), target)
	must(t, err)
	must(t, os.Symlink(relative, s.path))
	for _, n := range []int{2, 3} { // at first the target does not exist
		s.sync(published(list(n)), list(n))
		if got, err := os.ReadFile(target); string(got) != list(n) {
			t.Errorf("the target holds %q (%v)", got, err)
		}
	}
}

func TestReplacementKeepsOwnerAndGroup(t *testing.T) {
	s := newSite(t)
	s.sync(published(list(2)), list(2))
	if os.Chown(s.path, 1234, 5678) != nil {
		t.Skip("only root can give a file away")
	}
	s.sync(published(list(3)), list(3))
	info, err := os.Stat(s.path)
	must(t, err)
	if owner := info.Sys().(*syscall.Stat_t); owner.Uid != 1234 || owner.Gid != 5678 {
		t.Errorf("the file belongs to %d:%d", owner.Uid, owner.Gid)
	}
}

func TestOnlyAKilledRunsDownloadIsRemoved(t *testing.T) {
	s := newSite(t)
	s.sync(published(list(2)), list(2))
	s.serve(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, list(3)[:100])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	files := func() int {
		all, _ := os.ReadDir(filepath.Dir(s.path))
		return len(all)
	}
	other := exec.CommandContext(t.Context(), os.Args[0], "-url", s.source, "-file", s.path)
	other.Env = append(os.Environ(), asProgram+"=1")
	must(t, other.Start())
	for deadline := time.Now().Add(time.Minute); files() < 3 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	s.serve(published(list(2)))
	if must(t, s.run(t.Context())); files() != 3 {
		t.Error("the download of a run that is still going was removed")
	}
	must(t, other.Process.Kill())
	_ = other.Wait()
	s.sync(published(list(2)), list(2))
}
