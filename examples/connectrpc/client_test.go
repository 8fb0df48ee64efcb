package connectrpc

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A method echoes each message, but its first call ends with code after so many.
type method struct {
	kind     connect.StreamType
	level    connect.IdempotencyLevel
	code     connect.Code
	messages int
}

type service struct {
	method
	spec      connect.Spec
	calls     atomic.Int64
	fetches   atomic.Int64 // of tokens
	client    *connect.Client
	transport *transport.Transport
}

func start(t *testing.T, m method, opts ...connecthttp.Option) *service {
	s := &service{method: m, spec: connect.Spec{StreamType: m.kind, IdempotencyLevel: m.level, Procedure: "/test.Service/Echo"}}
	rpc, mux := connect.NewServer(), http.NewServeMux()
	rpc.Register(connect.Method{Spec: s.spec, Handler: s.serve})
	connecthttp.Mount(mux, rpc)
	server := httptest.NewUnstartedServer(mux)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	cfg := presets.Default("echo")
	cfg.Retry.Waits = []time.Duration{time.Millisecond}
	var err error
	cfg.Rules.Sign, err = transport.Bearer(func(context.Context) (string, time.Time, error) {
		s.fetches.Add(1)
		return "token", time.Time{}, nil
	}, server.URL)
	testkit.Must(t, err)
	s.transport = rig.Transport(t, cfg, transport.WithBase(server.Client().Transport))
	s.client = NewClient(s.transport, server.URL, opts...)
	return s
}

func (s *service) serve(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
	first := s.calls.Add(1) == 1
	var text wrapperspb.StringValue
	if err := stream.Receive(&text); err != nil {
		return err
	}
	if !first || s.messages > 0 {
		if err := stream.Send(&text); err != nil || !first {
			return err
		}
	}
	return connect.NewError(s.code, "scripted")
}

// call returns all the text that came back.
func (s *service) call(ctx context.Context) (string, error) {
	request, reply := wrapperspb.String("hello"), new(wrapperspb.StringValue)
	if s.kind == connect.StreamTypeUnary {
		err := s.client.CallUnary(ctx, s.spec, request, reply)
		return reply.GetValue(), err
	}
	var stream connect.ClientStream
	var err error
	if s.kind == connect.StreamTypeServer {
		stream, err = s.client.CallServerStream(ctx, s.spec, request)
	} else if stream, err = s.client.CallClientStream(ctx, s.spec); err == nil {
		_ = stream.Send(request) // Receive has the reason for any error
	}
	if err != nil {
		return "", err
	}
	defer stream.Close()
	for text := ""; ; text += reply.GetValue() {
		if err := stream.Receive(reply); errors.Is(err, io.EOF) {
			return text, nil
		} else if err != nil {
			return text, err
		}
	}
}

func TestStatusesAreJudged(t *testing.T) {
	const unary, stream, bidi = connect.StreamTypeUnary, connect.StreamTypeServer, connect.StreamTypeBidi
	const write, read, down = connect.IdempotencyUnknown, connect.IdempotencyIdempotent, connect.CodeUnavailable
	for protocol, opts := range map[string][]connecthttp.Option{"Connect": nil, "gRPC": {connecthttp.WithGRPC()}, "gRPC-Web": {connecthttp.WithGRPCWeb()}} {
		for name, c := range map[string]struct {
			method
			text            string
			calls, failures int64
		}{
			"write":           {method{unary, write, down, 0}, "", 1, 1},
			"read":            {method{unary, read, down, 0}, "hello", 2, 0},
			"not found":       {method{unary, read, connect.CodeNotFound, 0}, "", 1, 0},
			"exhausted write": {method{unary, write, connect.CodeResourceExhausted, 0}, "", 1, 0},
			"stream":          {method{stream, read, down, 0}, "hello", 2, 0},
			"unsafe stream":   {method{stream, write, down, 0}, "", 1, 1},
			"stream, later":   {method{stream, read, down, 1}, "hello", 1, 1},
			"both ways":       {method{bidi, read, down, 1}, "hello", 1, 1},
		} {
			t.Run(protocol+"/"+name, func(t *testing.T) {
				s := start(t, c.method, opts...)
				text, err := s.call(t.Context())
				if retried := c.calls > 1; text != c.text || (retried && err != nil) || (!retried && connect.CodeOf(err) != c.code) {
					t.Errorf("got %q and %v", text, err)
				}
				testkit.Equal(t, "calls and failures", [2]int64{s.calls.Load(), s.transport.Stats().Failures}, [2]int64{c.calls, c.failures})
			})
		}
	}
}

func TestRefusalSurvivesTheClient(t *testing.T) {
	s := start(t, method{})
	s.transport.Guard().ForceOpen()
	if _, err := s.call(t.Context()); !errors.Is(err, policy.ErrOpen) || !policy.NotSent(err) || connect.CodeOf(err) != connect.CodeUnavailable {
		t.Errorf("got %v", err)
	}
}

func TestARefusedTokenIsRenewed(t *testing.T) {
	for protocol, opts := range map[string][]connecthttp.Option{"Connect": nil, "gRPC": {connecthttp.WithGRPC()}, "gRPC-Web": {connecthttp.WithGRPCWeb()}} {
		s := start(t, method{kind: connect.StreamTypeServer, code: connect.CodeUnauthenticated}, opts...)
		if text, err := s.call(t.Context()); text != "hello" || err != nil || s.fetches.Load() != 2 {
			t.Errorf("%s: got %q and %v, with %d tokens", protocol, text, err, s.fetches.Load())
		}
	}
}
