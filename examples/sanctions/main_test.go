//go:build unix

package main

import (
	"context"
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

const asProgram = "SANCTIONS_TEST_AS_PROGRAM"

// TestMain lets the tests start this binary as the real program.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

// exec runs the program against the site and checks how it ends. When ctx ends,
// the program gets SIGTERM.
func (s *site) exec(ctx context.Context, wantStatus int, wantOutput string, flags ...string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], append(flags, "-url", s.source, "-file", s.path)...)
	cmd.Env = append(os.Environ(), asProgram+"=1", webhookEnv+"="+s.webhook)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 20 * time.Second
	out, err := cmd.CombinedOutput()
	if text := string(out); cmd.ProcessState.ExitCode() != wantStatus || !strings.Contains(text, wantOutput) || strings.Contains(text, secret) {
		s.t.Errorf("got %v, want status %d, %q and no secret in:\n%s", err, wantStatus, wantOutput, text)
	}
}

func TestExitStatus(t *testing.T) {
	s := newSite(t)
	s.serve(published(list(2)))
	s.exec(t.Context(), 0, "entries=2")
	s.wantFile(list(2))

	s.path = filepath.Join(t.TempDir(), "no-such-folder", "list.xml")
	s.exec(t.Context(), 1, "gave up")
	if alerts := s.alerted(); len(alerts) != 1 || !strings.Contains(alerts[0], "attempts: 1") {
		t.Errorf("got the alerts %q, want one at once", alerts)
	}

	s.webhook = secret
	s.exec(t.Context(), 2, webhookEnv+" must be")
}

func TestSIGTERMDuringADownload(t *testing.T) {
	s := newSite(t)
	s.sync(published(list(2)), list(2))
	ctx, terminate := context.WithCancel(t.Context())
	defer terminate()
	s.serve(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, list(3)[:100])
		w.(http.Flusher).Flush()
		for r.Context().Err() == nil {
			if files, _ := os.ReadDir(filepath.Dir(s.path)); len(files) > 2 {
				terminate() // the temporary file is there
			}
			time.Sleep(time.Millisecond)
		}
	})
	s.exec(ctx, 1, "not updated")
	s.wantFile(list(2))
	if alerts := s.alerted(); len(alerts) != 0 {
		t.Errorf("a shutdown raised the alerts %q", alerts)
	}
}
