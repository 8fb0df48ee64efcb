package transport

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
)

const (
	// statusWait is how long an attempt waits for a status that may follow the headers at once.
	statusWait = 500 * time.Millisecond
	// statusBytes is the most that is kept of the frame that ends a stream.
	statusBytes = 64 << 10
)

// rpcCodes are Connect's names for gRPC's codes, in the order of their numbers.
var rpcCodes = []string{
	"ok", "canceled", "unknown", "invalid_argument", "deadline_exceeded", "not_found", "already_exists", "permission_denied",
	"resource_exhausted", "failed_precondition", "aborted", "out_of_range", "unimplemented", "internal", "unavailable",
	"data_loss", "unauthenticated",
}

// verdictOnRPC judges a code by its name. None shows that the handler did not run.
func verdictOnRPC(code string) Verdict {
	switch {
	case code == "ok":
		return Verdict{}
	case code == "unavailable":
		return Verdict{Outcome: Unavailable, Retry: RetryIfRepeatable}
	case code == "resource_exhausted":
		return Verdict{Outcome: Throttled, Retry: RetryIfRepeatable}
	case code == "canceled", code == "deadline_exceeded":
		return Verdict{Outcome: Neither} // the deadline is the one that the caller sent
	case code == "unknown", code == "internal", code == "data_loss", !slices.Contains(rpcCodes, code):
		return Verdict{Outcome: Failure, Retry: RetryIfRepeatable}
	default:
		return Verdict{Outcome: Rejected, unauthenticated: code == "unauthenticated"}
	}
}

// verdictOnGRPC judges the headers or trailers of a call, which may have no status.
func verdictOnGRPC(h http.Header) Verdict {
	status, code := strings.TrimSpace(h.Get("Grpc-Status")), "unknown"
	if status == "" {
		return Verdict{}
	}
	if n, err := strconv.Atoi(status); err == nil && n >= 0 && n < len(rpcCodes) {
		code = rpcCodes[n]
	}
	v, pushback := verdictOnRPC(code), strings.TrimSpace(h.Get("Grpc-Retry-Pushback-Ms"))
	if pushback == "" || v.Retry == NoRetry {
		return v
	}
	ms, err := strconv.ParseUint(pushback, 10, 31)
	if err != nil { // anything but a time says not to retry
		return Verdict{Outcome: v.Outcome}
	}
	v.After = time.Duration(ms) * time.Millisecond
	return v
}

// rpcFrames looks for the status in a body of frames, however its bytes are cut up. Each frame
// is a byte of flags, four of length, and a payload.
type rpcFrames struct {
	framing httpx.Framing
	prefix  [5]byte
	filled  int    // of prefix
	left    int64  // of the payload
	status  []byte // the payload of the last frame
	message bool   // a frame other than the last has begun
	ended   bool
}

// scan takes the next bytes, and returns the verdict if they complete the last frame.
func (f *rpcFrames) scan(p []byte) Verdict {
	if f.framing == httpx.GRPC {
		f.message = f.message || len(p) > 0
		return Verdict{}
	}
	for len(p) > 0 && !f.ended {
		if f.filled < len(f.prefix) {
			n := copy(f.prefix[f.filled:], p)
			p, f.filled = p[n:], f.filled+n
			if f.filled < len(f.prefix) {
				break
			}
			f.left, f.message = int64(binary.BigEndian.Uint32(f.prefix[1:])), f.message || !f.inLast()
		}
		n := int(min(int64(len(p)), f.left))
		if f.inLast() {
			f.status = append(f.status, p[:min(n, statusBytes-len(f.status))]...)
		}
		p, f.left = p[n:], f.left-int64(n)
		if f.left == 0 {
			f.filled, f.ended = 0, f.inLast()
		}
		if f.ended {
			return f.verdict()
		}
	}
	return Verdict{}
}

func (f *rpcFrames) inLast() bool {
	if f.framing == httpx.GRPCWeb {
		return f.prefix[0]&0x80 != 0
	}
	return f.prefix[0]&0x02 != 0
}

// verdict judges the last frame. One that cannot be read is no evidence of a fault.
func (f *rpcFrames) verdict() Verdict {
	text := f.status
	if compressed := f.prefix[0]&0x01 != 0; compressed {
		unzipped, err := gzip.NewReader(bytes.NewReader(text))
		if err != nil {
			return Verdict{}
		}
		text, _ = io.ReadAll(io.LimitReader(unzipped, statusBytes)) // the start may be enough
	}
	if f.framing == httpx.GRPCWeb {
		trailer := http.Header{}
		for line := range strings.Lines(string(text)) {
			name, value, _ := strings.Cut(line, ":")
			trailer.Add(name, value)
		}
		return verdictOnGRPC(trailer)
	}
	var end struct{ Error *struct{ Code string } }
	if json.Unmarshal(text, &end) != nil || end.Error == nil {
		return Verdict{}
	}
	return verdictOnRPC(end.Error.Code)
}
