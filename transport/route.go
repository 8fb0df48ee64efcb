package transport

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

// Where credentials usually are.
var (
	credentialHeaders    = [...]string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "X-Auth-Token", "Private-Token"}
	credentialParameters = [...]string{"apikey", "api_key", "key", "access_token"}
)

// label returns the route and the credential of req, as hashes. tenant may be empty.
func (r *Rules) label(req *http.Request, tenant string) engine.Label {
	label := engine.Label{Route: route(req), Credential: credential(req, tenant)}
	if r.Account != nil {
		if account := r.Account(req); account != "" {
			label.Credential = engine.Hash(label.Credential, account)
		}
	}
	return label
}

func route(req *http.Request) uint64 {
	sum := engine.Hash(0, cmp.Or(req.Method, http.MethodGet))
	for segment := range strings.SplitSeq(req.URL.Path, "/") {
		if isIdentifier(segment) {
			segment = redact.Mask
		}
		sum = engine.Hash(sum, segment)
	}
	return sum
}

// isIdentifier reports whether a segment of a path names one thing, and is not a word or
// a version such as v2. A wrong guess only makes a route too narrow or too wide.
func isIdentifier(segment string) bool {
	const longestWord = 32
	if len(segment) > 1 && len(segment) <= 3 && segment[0] == 'v' {
		return false
	}
	return len(segment) > longestWord || strings.ContainsFunc(segment, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && !strings.ContainsRune("-_.", c)
	})
}

// routeName returns the route of req in words that hold no secret.
func (r *Rules) routeName(req *http.Request) string {
	const longest = 200
	path := req.URL.EscapedPath()
	if r.MaskPath != nil {
		path = r.MaskPath(path)
	}
	// The name goes into logs and errors, so it is masked even if traces show whole paths.
	name := cmp.Or(req.Method, http.MethodGet) + " " + cmp.Or(redact.Path(path), "/")
	return name[:min(len(name), longest)]
}

func credential(req *http.Request, tenant string) (sum uint64) {
	if tenant != "" {
		return engine.Conceal(engine.Hash(0, tenant))
	}
	var values [len(credentialHeaders)]string
	httpx.HeaderValues(req.Header, credentialHeaders[:], values[:])
	for _, value := range values {
		if value != "" {
			sum = engine.Hash(sum, value)
		}
	}
	for pair := range strings.SplitSeq(req.URL.RawQuery, "&") {
		if name, value, _ := strings.Cut(pair, "="); slices.Contains(credentialParameters[:], name) {
			sum = engine.Hash(sum, value)
		}
	}
	if sum == 0 {
		return engine.NoCredential
	}
	return engine.Conceal(sum)
}
