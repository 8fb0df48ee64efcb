package conformance

import (
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
)

// A Fate is what a FrameServer does with a request, once it has all arrived.
type Fate int

// The fates of a request. Under the first two it has been processed.
const (
	Answered      Fate = iota // with a 200
	ProtocolError             // by RST_STREAM
	Refused                   // by RST_STREAM with REFUSED_STREAM
	GoneAway                  // by a GOAWAY that leaves it out
)

// The parts of RFC 9113 that a FrameServer needs.
const (
	frameData, frameHeaders, frameReset, frameSettings, frameGoAway = 0, 1, 3, 4, 7
	flagEndStream, flagAck, flagEndHeaders                          = 1, 1, 4
	codeProtocol, codeRefused                                       = 1, 7
	prefaceBytes, frameHeaderBytes                                  = 24, 9
	status200                                                       = 0x88 // in HPACK's static table
)

// A FrameServer speaks just enough HTTP/2 to do what net/http's server will not.
type FrameServer struct {
	Server
	fates     []Fate
	mu        sync.Mutex
	processed []string
}

// ServeFrames starts a server on a loopback socket. It deals the given fates in
// order, and answers the requests that follow.
func ServeFrames(t *testing.T, fates ...Fate) *FrameServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &FrameServer{fates: fates}
	s.URL, s.Base = "http://"+listener.Addr().String(), &http.Transport{Protocols: cleartext(HTTP2)}
	ctx := t.Context()
	var wg sync.WaitGroup
	wg.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			wg.Go(func() { s.serve(conn) })
			wg.Go(func() {
				<-ctx.Done()
				_ = conn.Close() // the test has its result
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close() // the test has its result
		wg.Wait()
	})
	return s
}

// Processed returns the bodies of the requests that took effect.
func (s *FrameServer) Processed() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.processed
}

func (s *FrameServer) serve(conn net.Conn) {
	word := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	send := func(kind, flags byte, stream uint32, payload ...byte) {
		header := append([]byte{0, 0, byte(len(payload)), kind, flags}, word(stream)...) //nolint:gosec // payloads are a few bytes
		_, _ = conn.Write(append(header, payload...))                                    // the next read fails too
	}
	_, _ = io.CopyN(io.Discard, conn, prefaceBytes) // the next read fails too
	send(frameSettings, 0, 0)
	bodies := map[uint32]string{}
	for {
		var header [frameHeaderBytes]byte
		if _, err := io.ReadFull(conn, header[:]); err != nil {
			return
		}
		payload := make([]byte, binary.BigEndian.Uint32(header[:])>>8)
		if _, err := io.ReadFull(conn, payload); err != nil {
			return
		}
		kind, flags, stream := header[3], header[4], binary.BigEndian.Uint32(header[5:])
		if kind == frameSettings && flags&flagAck == 0 {
			send(frameSettings, flagAck, 0)
		}
		if kind == frameData {
			bodies[stream] += string(payload)
		}
		if kind > frameHeaders || flags&flagEndStream == 0 {
			continue
		}
		switch s.deal(bodies[stream]) {
		case Answered:
			send(frameHeaders, flagEndStream|flagEndHeaders, stream, status200)
		case ProtocolError:
			send(frameReset, 0, stream, word(codeProtocol)...)
		case Refused:
			send(frameReset, 0, stream, word(codeRefused)...)
		case GoneAway:
			send(frameGoAway, 0, 0, append(word(max(stream, 2)-2), word(0)...)...)
		}
	}
}

func (s *FrameServer) deal(body string) (fate Fate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := int(s.Requests.Add(1)); n <= len(s.fates) {
		fate = s.fates[n-1]
	}
	if fate <= ProtocolError {
		s.processed = append(s.processed, body)
	}
	return fate
}
