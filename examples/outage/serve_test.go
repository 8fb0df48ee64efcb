package main

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
)

func TestServe(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var out testkit.Log
	done := make(chan error, 1)
	go func() { done <- serve(ctx, &out, 0) }()
	await := func(what string, ready func() bool) {
		for !ready() {
			select {
			case err := <-done:
				t.Fatalf("it ended with %v before %s:\n%s", err, what, out.String())
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
	var address string
	fetch := func(query string) string {
		_, body, err := testkit.Fetch(ctx, http.DefaultClient, http.MethodGet, address+query, "")
		if err != nil {
			t.Fatal(err)
		}
		return body
	}

	await("printing a loopback address", func() bool {
		address = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).FindString(out.String())
		return address != ""
	})
	if page := fetch(""); !strings.Contains(page, "<title>holdfast") {
		t.Errorf("the page is %.80q", page)
	}
	await("showing both vendors' calls", func() bool {
		var stats []policy.Stats
		err := json.Unmarshal([]byte(fetch("?get=stats")), &stats)
		return err == nil && len(stats) == 2 && stats[0].Successes > 0 && stats[1].Successes > 0
	})
	stop()
	if err := <-done; err != nil {
		t.Error(err)
	}
}
