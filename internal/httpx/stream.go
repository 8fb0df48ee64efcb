package httpx

import (
	"net/http"
	"strings"
)

// A Framing is the way in which a body is divided into events.
type Framing uint8

// The framings.
const (
	Unframed Framing = iota
	Binary           // in frames that the kit does not take apart
	SSE              // server-sent events
	Lines            // one JSON value on each line
	Records          // each JSON value follows a record separator
)

// FramingOf returns the framing of resp, the answer to req. Events that are still compressed,
// because the caller set Accept-Encoding, are Binary.
func FramingOf(req *http.Request, resp *http.Response) Framing {
	framing, encoding := framingByType(req, resp), resp.Header.Get("Content-Encoding")
	if framing != Unframed && encoding != "" && !SameToken(encoding, "identity") {
		return Binary
	}
	return framing
}

func framingByType(req *http.Request, resp *http.Response) Framing {
	name, parameters := mediaType(resp.Header)
	watch := strings.Contains(parameters, "stream=watch") || isWatch(req)
	base, suffix, _ := strings.Cut(strings.ToLower(name), "+")
	switch base {
	case "text/event-stream":
		return SSE
	case "application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonl", "application/x-jsonlines", "application/jsonlines":
		return Lines
	case "application/json-seq":
		return Records
	case "application/grpc", "application/grpc-web", "application/grpc-web-text", "application/connect",
		"application/vnd.amazon.eventstream":
		return Binary
	}
	switch {
	case suffix == "json-seq":
		return Records
	case (watch && base == "application/json") || (base == "application/stream" && suffix == "json"):
		return Lines
	case watch:
		return Binary
	default:
		return Unframed
	}
}

// isWatch reports whether req is a Kubernetes watch, whose answer claims to be plain JSON.
func isWatch(req *http.Request) bool {
	u := req.URL
	if !strings.Contains(u.RawQuery, "watch=") || !IsRead(req.Method) || (!strings.Contains(u.Path, "/api/") && !strings.Contains(u.Path, "/apis/")) {
		return false
	}
	watch := u.Query().Get("watch")
	return watch == "true" || watch == "1"
}

// IsStream reports whether resp, the answer to req, is of a kind that may go on without end.
// Apart from server-sent events, a body that states its length is a download.
func IsStream(req *http.Request, resp *http.Response) bool {
	framing := framingByType(req, resp)
	return framing == SSE || (framing != Unframed && resp.ContentLength <= 0)
}
