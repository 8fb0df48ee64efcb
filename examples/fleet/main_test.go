package main

import (
	"strings"
	"testing"
	"time"
)

func TestSharingSparesTheVendor(t *testing.T) {
	var out strings.Builder
	if err := run(&out, "", 20*time.Second); err != nil {
		t.Fatal(err)
	}
	const want = "a breaker each:     100 requests reached the vendor, 100 calls were refused\n" +
		"one shared breaker:   5 requests reached the vendor, 195 calls were refused\n"
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}
}
