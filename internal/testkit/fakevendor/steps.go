package fakevendor

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

const jsonType = "application/json"

// A Step is how a server treats one request.
type Step func(*Exchange)

// An Exchange is one request and its unwritten response.
type Exchange struct {
	server *Server
	record *Request
	w      http.ResponseWriter
	gone   <-chan struct{}
}

// OK acts on the request and answers with the result.
func OK(x *Exchange) {
	Reply(http.StatusOK, x.server.process(x.record), "Content-Type", cmp.Or(x.server.vendor.mediaType, jsonType))(x)
}

// Reply answers without acting. header is a list of names and values; the
// content type is JSON unless it says otherwise.
func Reply(status int, body string, header ...string) Step {
	return func(x *Exchange) {
		x.w.Header().Set("Content-Type", jsonType)
		for i := 0; i+1 < len(header); i += 2 {
			x.w.Header().Set(header[i], header[i+1])
		}
		x.w.WriteHeader(status)
		x.write(body)
	}
}

// Fail is [Reply] with an error in the vendor's own format.
func Fail(status int, header ...string) Step {
	return func(x *Exchange) { Reply(status, fmt.Sprintf(x.server.vendor.problem, status), header...)(x) }
}

// BadGateway answers as a proxy in front of the vendor would, in HTML.
func BadGateway(x *Exchange) {
	Reply(http.StatusBadGateway, "<html><h1>502 Bad Gateway</h1></html>", "Content-Type", "text/html")(x)
}

// RedirectToSelf answers with a 307 to the same address.
func RedirectToSelf(x *Exchange) {
	Reply(http.StatusTemporaryRedirect, "", "Location", x.record.URL.RequestURI())(x)
}

// Reset drops the connection.
func Reset(*Exchange) { panic(http.ErrAbortHandler) }

// Hang says nothing until the client leaves.
func Hang(x *Exchange) { x.await(nil) }

// CutBody acts on the request, and drops the connection halfway through the result.
func CutBody(x *Exchange) {
	result := x.server.process(x.record)
	Reply(http.StatusOK, result[:len(result)/2], "Content-Length", strconv.Itoa(len(result)))(x)
	x.flush()
	Reset(x)
}

// Processed acts on the request, and leaves the answer to then.
func Processed(then Step) Step {
	return func(x *Exchange) {
		x.server.process(x.record)
		then(x)
	}
}

// Slow takes d before it goes on to then.
func Slow(d time.Duration, then Step) Step {
	return func(x *Exchange) {
		x.await(time.After(d))
		then(x)
	}
}

// Events sends each datum as a server-sent event, gap apart. The stream then
// ends, unless there is a then to break or stall it.
func Events(gap time.Duration, then Step, data ...string) Step {
	return func(x *Exchange) {
		x.w.Header().Set("Content-Type", "text/event-stream")
		for _, datum := range data {
			x.write("data: " + datum + "\n\n")
			x.flush()
			x.await(time.After(gap))
		}
		if then != nil {
			then(x)
		}
	}
}

// await returns when ready does. If either side leaves first, it ends the exchange.
func (x *Exchange) await(ready <-chan time.Time) {
	select {
	case <-ready:
		return
	case <-x.gone:
	case <-x.server.closed:
	}
	Reset(x)
}

// A client that has left is no fault of the fake, so these two drop their errors.
func (x *Exchange) write(text string) { _, _ = io.WriteString(x.w, text) }
func (x *Exchange) flush()            { _ = http.NewResponseController(x.w).Flush() }
