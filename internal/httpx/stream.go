package httpx

import (
	"cmp"
	"net/http"
	"strings"
)

// A Framing is the way in which a body is divided into events.
type Framing uint8

// The framings.
const (
	Unframed Framing = iota
	Binary           // in frames that the kit does not take apart
	GRPC             // its status is in the trailers
	GRPCWeb          // its status is in the last frame, as header lines
	Connect          // its status is in the last frame, as JSON
	SSE              // server-sent events
	Lines            // one JSON value on each line
	Records          // each JSON value follows a record separator
)

// IsRPC reports whether f is of a protocol that reports its errors under status 200.
func (f Framing) IsRPC() bool { return f >= GRPC && f <= Connect }

// CanSplit reports whether a Splitter can find the events of resp. It cannot while they are
// compressed, because the caller set Accept-Encoding.
func (f Framing) CanSplit(resp *http.Response) bool {
	return f >= SSE && SameToken(cmp.Or(resp.Header.Get("Content-Encoding"), "identity"), "identity")
}

// IsStream reports whether resp may go on without end. Apart from server-sent events, a body
// that states its length is a download.
func (f Framing) IsStream(resp *http.Response) bool {
	return f == SSE || (f != Unframed && resp.ContentLength <= 0)
}

// FramingOf returns the framing of resp, the answer to req.
func FramingOf(req *http.Request, resp *http.Response) Framing {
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
	case "application/grpc":
		return GRPC
	case "application/grpc-web":
		return GRPCWeb
	case "application/connect":
		return Connect
	case "application/grpc-web-text", "application/vnd.amazon.eventstream":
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
