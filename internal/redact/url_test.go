package redact_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/redact"
)

var urlCases = map[string]string{
	"https://api.test:8443/v1/a%2Fb":          "https://api.test:8443/v1/a%2Fb",
	"https://user:secret@api.test/v1#secret":  "https://api.test/v1",
	"https://secret@[::1]:80?":                "https://[::1]:80",
	"https://api.test/?key=secret&to=a=b;c=d": "https://api.test/?key=REDACTED&to=REDACTED",
	"https://api.test/?secret&c2VjcmV0IQ==&":  "https://api.test/?REDACTED&REDACTED&REDACTED",
	"https://api.test/?secret;page=2":         "https://api.test/?REDACTED",
	"https://api.test/?ann@mail.test?page=2":  "https://api.test/?REDACTED",
	"https://api.test/?a[0].b%5B_-%5D=secret": "https://api.test/?a[0].b%5B_-%5D=REDACTED",
	"https:user:secret@api.test":              "https:///REDACTED",
}

func TestURL(t *testing.T) {
	for raw, want := range urlCases {
		u, err := url.Parse(raw)
		if err != nil {
			t.Fatal(err)
		}
		if got := redact.URL(u, strings.Clone); got != want {
			t.Errorf("URL(%q) = %q, want %q", raw, got, want)
		}
	}
}

func TestURLMasksTheEscapedPath(t *testing.T) {
	u := &url.URL{Scheme: "https", Host: "api.test", Path: "/a b"}
	if got, want := redact.URL(u, strings.ToUpper), "https://api.test/A%20B"; got != want {
		t.Errorf("URL = %q, want %q", got, want)
	}
}

// FuzzURL checks that the result does not depend on any secret part, so that
// none can survive, however it is spelt.
func FuzzURL(f *testing.F) {
	for raw := range urlCases {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		u, err := url.Parse(raw)
		if err != nil {
			t.Skip()
		}
		got := redact.URL(u, strings.Clone)

		twin := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
		if u.Opaque != "" {
			twin.Opaque = "other"
		}
		if u.RawQuery != "" {
			pairs := strings.Split(u.RawQuery, "&")
			for i, pair := range pairs {
				pairs[i] = "other"
				if name, value, _ := strings.Cut(pair, "="); strings.Count(value, "=") < len(value) {
					pairs[i] = name + "=other"
				}
			}
			twin.RawQuery = strings.Join(pairs, "&")
		}
		if want := redact.URL(&twin, strings.Clone); got != want {
			t.Errorf("URL(%q) = %q, but with other secrets %q", raw, got, want)
		}
		if u.Opaque == "" && !strings.HasPrefix(got, u.Scheme+"://"+u.Host+u.EscapedPath()) {
			t.Errorf("URL(%q) = %q, which has lost the address", raw, got)
		}
	})
}
