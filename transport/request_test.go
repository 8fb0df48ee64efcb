package transport_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestClientForKeepsWhatTheRequestDoesNotOverride(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), holdfasttest.Status(502))
		client := r.ClientFor(policy.ContextWithCircuit(transport.ContextWithRepeat(t.Context(), false), "reports"))
		_, _, _ = testkit.Fetch(policy.ContextWithTimeout(context.Background(), time.Minute), client, http.MethodGet, rig.URL, "")
		r.WantRequests(1)
		if key := r.Stats().Circuits[0].Key; key != "reports" {
			t.Errorf("the circuit is %q", key)
		}
	})
}

func TestBodyInMemoryIsSignedAndReplayedFromWhereItStood(t *testing.T) {
	for _, reader := range []io.Reader{strings.NewReader("--payload"), bytes.NewReader([]byte("--payload")), bytes.NewBufferString("--payload")} {
		synctest.Test(t, func(t *testing.T) {
			_, _ = reader.Read(make([]byte, 2))
			var seen []string
			cfg := rig.NoHold(presets.Default("api"))
			attempts := 4
			if _, ok := reader.(*strings.Reader); ok {
				cfg.Rules.ReplayBytes, attempts = 3, 1
			}
			cfg.Rules.Sign = func(req *http.Request) error {
				body, _ := req.GetBody()
				data, err := io.ReadAll(body)
				req.Header.Set("Signature", string(data))
				return err
			}
			tr := rig.Transport(t, cfg, transport.WithBase(holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
				seen = append(seen, fmt.Sprint(string(body), " ", req.Header.Get("Signature"), " ", req.GetBody != nil))
				return testkit.Reply(503, ""), nil
			})))
			req, _ := http.NewRequest(http.MethodPut, rig.URL, io.NopCloser(reader))
			if resp, err := tr.RoundTrip(req); err != nil || resp.Body.Close() != nil {
				t.Fatal(err)
			}
			if got, want := strings.Join(seen, ";")+";", strings.Repeat("payload payload false;", attempts); got != want {
				t.Errorf("%T: the base saw %s", reader, got)
			}
		})
	}
}

func TestWhatSignAddsStaysOutOfErrors(t *testing.T) {
	for name, sign := range map[string]func(*url.URL){
		"query": func(u *url.URL) { u.RawQuery = "key=SECRET&" + u.RawQuery },
		"path":  func(u *url.URL) { u.Path = "/botSECRET" + u.Path },
	} {
		for _, quote := range []func(*url.URL) string{(*url.URL).String, func(u *url.URL) string { return u.Path + "?" + u.Query().Encode() }} {
			base := testkit.Func(func(req *http.Request) (*http.Response, error) {
				return nil, &url.Error{Op: "Get", URL: quote(req.URL), Err: io.EOF}
			})
			client := &http.Client{Transport: transport.Chain(base, transport.Sign(func(req *http.Request) error {
				sign(req.URL)
				return nil
			}))}
			_, _, err := testkit.Fetch(t.Context(), client, http.MethodGet, rig.URL+`?css={"t":"h1"}`, "")
			if err == nil || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestNilTransportMeansTheDefaultBase(t *testing.T) {
	tr := rig.Transport(t, presets.Default("api"), transport.WithBase((*http.Transport)(nil)))
	if _, _, err := testkit.Fetch(t.Context(), tr.Client(), http.MethodGet, "gopher://vendor.test", ""); !policy.NotSent(err) {
		t.Errorf("got %v, want net/http's refusal of the scheme", err)
	}
}

func TestClientForKeepsTheDeadlineOfItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bound, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		err := testkit.Get(t.Context(), rig.New(t, presets.Default("api"), holdfasttest.Hang).ClientFor(bound), rig.URL)
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
