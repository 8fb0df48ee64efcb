package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/presets"
)

const secret = "s3cret-token"

// list returns a made-up list with n entries.
func list(n int) string {
	entry := "  <Designation><UniqueID>TEST0001</UniqueID><Names><Name><Name6>Société Fictive</Name6></Name></Names></Designation>\n"
	return "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<Designations>\n" + strings.Repeat(entry, n) + "</Designations>\n"
}

// A site serves the list and the webhook on loopback, to a job that hardly waits.
type site struct {
	job
	t      *testing.T
	logged testkit.Log

	mu        sync.Mutex
	serveList http.HandlerFunc
	alerts    []string
}

func newSite(t *testing.T) *site {
	s := &site{t: t}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /list", func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		serve := s.serveList
		s.mu.Unlock()
		serve(w, r)
	})
	mux.HandleFunc("POST /hook/", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.alerts = append(s.alerts, string(body))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.job = job{
		source:   server.URL + "/list?token=" + secret,
		path:     filepath.Join(t.TempDir(), "list.xml"),
		webhook:  server.URL + "/hook/" + secret,
		schedule: presets.OFSISync(),
		log:      s.logged.Logger(),
	}
	s.schedule.Retry.Waits = slices.Repeat([]time.Duration{time.Millisecond}, 3)
	return s
}

func (s *site) serve(h http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serveList = h
}

func (s *site) alerted() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.alerts)
}

// published serves body as a file server would, with an ETag of its own.
func published(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", fmt.Sprintf(`"%d"`, len(body)))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(body))
	}
}

// sync runs the job against h, and checks that the file then holds want.
func (s *site) sync(h http.HandlerFunc, want string) {
	s.t.Helper()
	s.serve(h)
	if err := s.run(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	s.wantFile(want)
}

func (s *site) wantFile(want string) {
	s.t.Helper()
	if got, err := os.ReadFile(s.path); string(got) != want {
		s.t.Errorf("the file holds %q (%v), want %q", got, err, want)
	}
	if files, _ := os.ReadDir(filepath.Dir(s.path)); len(files) != 2 {
		s.t.Errorf("want only the list and its version, got %v", files)
	}
}

func TestDownloadIsConditional(t *testing.T) {
	dated := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Unix(int64(len(body)), 0), strings.NewReader(body))
		}
	}
	for name, serve := range map[string]func(string) http.HandlerFunc{"ETag": published, "Last-Modified": dated} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			for _, n := range []int{2, 2, 3} {
				s.sync(serve(list(n)), list(n))
			}
			if s.logged.Count("entries=2") != 1 || s.logged.Count("unchanged") != 1 || s.logged.Count("entries=3") != 1 {
				t.Errorf("want an update, a 304 and an update:\n%s", &s.logged)
			}
		})
	}
}

func TestA304NeverVouchesForADoubtfulCopy(t *testing.T) {
	for name, spoil := range map[string]func(*site) error{
		"missing":        func(s *site) error { return os.Remove(s.path) },
		"damaged":        func(s *site) error { return os.Truncate(s.path, 10) },
		"no version":     func(s *site) error { return os.Truncate(s.path+versionSuffix, 10) },
		"another source": func(s *site) error { s.source += "2"; return nil },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.sync(published(list(2)), list(2))
			if err := spoil(s); err != nil {
				t.Fatal(err)
			}
			s.sync(published(list(2)), list(2))
			if s.logged.Count("entries=2") != 2 {
				t.Errorf("want two downloads:\n%s", &s.logged)
			}
		})
	}
}

func TestUnasked304IsAFailure(t *testing.T) {
	s := newSite(t)
	s.serve(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotModified) })
	if err := s.run(t.Context()); err == nil || !strings.Contains(err.Error(), "304") {
		t.Errorf("got %v with no local file, want a failure", err)
	}
}

func TestBadDownloadNeverReplacesAGoodFile(t *testing.T) {
	for cause, serve := range map[string]http.HandlerFunc{
		"is empty":       published(""),
		"HTML page":      published("<!DOCTYPE html>\n<html><body>Back soon<br></body></html>"),
		"no Designation": published(list(0)),
		"syntax error":   published(strings.TrimSuffix(list(3), "</Designations>\n")),
		"text outside":   published(`{"error":"maintenance"}`),
		"after the end":  published(list(3) + "<html/>"),
		"answered 503":   func(w http.ResponseWriter, _ *http.Request) { http.Error(w, list(3), http.StatusServiceUnavailable) },
		"EOF":            func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"broken: unexpected EOF": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100000")
			fmt.Fprint(w, list(3))
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := newSite(t)
			s.sync(published(list(2)), list(2))
			s.serve(serve)
			err := s.run(t.Context())
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v", err)
			}
			s.wantFile(list(2))
			alerts := s.alerted()
			if len(alerts) != 1 || !strings.Contains(alerts[0], "attempts: 4") || !strings.Contains(alerts[0], cause) {
				t.Errorf("got the alerts %q", alerts)
			}
			if told := fmt.Sprint(err, alerts, &s.logged); strings.Contains(told, secret) {
				t.Errorf("a secret is in %s", told)
			}
		})
	}
}

func TestByteOrderMarkAndCRLFAreKept(t *testing.T) {
	windows := "\uFEFF" + strings.ReplaceAll(list(2), "\n", "\r\n")
	newSite(t).sync(published(windows), windows)
}

func TestReplacementKeepsTheFileMode(t *testing.T) {
	s := newSite(t)
	if err := os.WriteFile(s.path, nil, 0o400); err != nil {
		t.Fatal(err)
	}
	s.sync(published(list(1)), list(1))
	if info, err := os.Stat(s.path); err != nil || info.Mode().Perm() != 0o400 {
		t.Errorf("got %v, %v", info, err)
	}
}
