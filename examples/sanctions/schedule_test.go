package main

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/presets"
)

// A night is a run of the job with its real schedule, on synctest's clock.
type night struct {
	downloads, alerts []time.Duration // since the start
	took              time.Duration
	log               testkit.Log
	err               error
}

// runNight fails the first failures downloads, and lets hook answer the alerts.
func runNight(t *testing.T, failures int, hook holdfasttest.Behavior) *night {
	n := new(night)
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var mu sync.Mutex // a post that gets no answer has another sent beside it
		n.err = job{
			source:   "https://list.invalid/",
			path:     filepath.Join(t.TempDir(), "list.xml"),
			webhook:  "https://" + secret + ".invalid/" + secret,
			schedule: presets.OFSISync(),
			log:      n.log.Logger(),
			base: holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
				if req.Method == http.MethodPost {
					mu.Lock()
					n.alerts = append(n.alerts, time.Since(start))
					mu.Unlock()
					return hook(req, body)
				}
				if n.downloads = append(n.downloads, time.Since(start)); len(n.downloads) <= failures {
					return testkit.Reply(http.StatusServiceUnavailable, ""), nil
				}
				return testkit.Reply(http.StatusOK, list(1)), nil
			}),
		}.run(t.Context())
		n.took = time.Since(start)
	})
	return n
}

func answering(status int, header ...string) holdfasttest.Behavior {
	return func(*http.Request, []byte) (*http.Response, error) { return testkit.Reply(status, "", header...), nil }
}

var attemptTimes = []time.Duration{0, 5 * time.Minute, 20 * time.Minute, 80 * time.Minute}

func TestScheduleThenAlert(t *testing.T) {
	n := runNight(t, 4, answering(http.StatusNoContent))
	if !slices.Equal(n.downloads, attemptTimes) || !slices.Equal(n.alerts, attemptTimes[3:]) {
		t.Errorf("downloads at %v and alerts at %v", n.downloads, n.alerts)
	}
	if n.err == nil || n.log.Count(`level=ERROR msg="gave up"`) != 1 || n.log.Count("not delivered") != 0 {
		t.Errorf("returned %v and logged:\n%s", n.err, &n.log)
	}
}

func TestLastAttemptSavesTheNight(t *testing.T) {
	n := runNight(t, 3, answering(http.StatusNoContent))
	if n.err != nil || !slices.Equal(n.downloads, attemptTimes) || len(n.alerts) != 0 {
		t.Errorf("returned %v, with downloads at %v and alerts at %v", n.err, n.downloads, n.alerts)
	}
}

func TestFailedAlertIsBoundedAndKeepsItsSecret(t *testing.T) {
	for cause, c := range map[string]struct {
		hook        holdfasttest.Behavior
		least, most int // posts
	}{
		"answered 500": {answering(http.StatusInternalServerError), 4, 4},
		"answered 302": {answering(http.StatusFound, "Location", "/login"), 1, 1},
		"in time": {func(req *http.Request, _ []byte) (*http.Response, error) {
			return nil, testkit.Sleep(req.Context(), 24*time.Hour)
		}, 2, 4},
		"could not connect": {func(req *http.Request, _ []byte) (*http.Response, error) {
			return nil, &net.OpError{Op: "dial", Err: fmt.Errorf("%s: %w", req.URL.Host, syscall.ECONNREFUSED)}
		}, 5, 16},
	} {
		t.Run(cause, func(t *testing.T) {
			n := runNight(t, 4, c.hook)
			if n.err == nil || len(n.alerts) < c.least || len(n.alerts) > c.most || n.took > attemptTimes[3]+30*time.Second {
				t.Errorf("returned %v after %v and %d posts", n.err, n.took, len(n.alerts))
			}
			if log := n.log.String(); !strings.Contains(log, cause) || strings.Contains(log, secret) {
				t.Errorf("want the cause and no secret in:\n%s", log)
			}
		})
	}
}
