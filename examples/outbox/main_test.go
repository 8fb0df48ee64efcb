package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, base http.RoundTripper, texts ...string) *outbox {
	t.Helper()
	o, err := newOutbox(dir, testkit.Quiet, transport.WithBase(base))
	must(t, err)
	t.Cleanup(o.box.close)
	for _, text := range texts {
		must(t, o.add(alert{From: "+1", To: "+2", Text: text}))
	}
	return o
}

func startTwilio(t *testing.T) *fake.Server {
	setCredentials(t)
	server := fake.Start(fake.Twilio)
	t.Cleanup(server.Close)
	return server
}

func setCredentials(t *testing.T) {
	t.Setenv("TWILIO_ACCOUNT_SID", "AC123")
	t.Setenv("TWILIO_AUTH_TOKEN", "token")
}

func textOf(form string) string {
	values, _ := url.ParseQuery(form)
	return values.Get("Body")
}

func wantDelivered(t *testing.T, server *fake.Server, want ...string) {
	t.Helper()
	var got []string
	for _, r := range server.Effects() {
		if r.Method == http.MethodPost {
			got = append(got, textOf(r.Body))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("Twilio sent %q, want %q", got, want)
	}
}

// wantHeld checks all that is in the box, each as "folder:text".
func wantHeld(t *testing.T, o *outbox, want ...string) {
	t.Helper()
	var got []string
	for _, folder := range []string{pending, sending, unsure, refused} {
		names, err := o.box.list(folder)
		must(t, err)
		for _, name := range names {
			a, _ := o.box.read(folder, name)
			got = append(got, folder+":"+a.Text)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the box holds %q, want %q", got, want)
	}
}

func flush(t *testing.T, o *outbox) {
	t.Helper()
	_, err := o.flush(t.Context())
	must(t, err)
}

func TestProgram(t *testing.T) {
	server := startTwilio(t)
	args, base := []string{t.TempDir(), "+1", "+2"}, transport.WithBase(server.Base())
	must(t, run(t.Context(), args, strings.NewReader("one\r\n\nsame\nsame"), testkit.Quiet, base))
	must(t, run(t.Context(), args, strings.NewReader(""), testkit.Quiet, base))
	if err := run(t.Context(), args, strings.NewReader(strings.Repeat("x", 1<<20)+"\nnext"), testkit.Quiet, base); !strings.HasSuffix(fmt.Sprint(err), "refused: 1") {
		t.Errorf("a long line gave %v", err)
	}
	wantDelivered(t, server, "one", "same", "same", "next")
}

func TestEachOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		step      fake.Step
		delivered []string
		held      []string
	}{
		"answer cut off":   {fake.CutBody, []string{"a", "b"}, nil},
		"reset after send": {fake.Processed(fake.Reset), []string{"a", "b"}, []string{"unsure:a"}},
		"502":              {fake.BadGateway, []string{"b"}, []string{"unsure:a"}},
		"bad number":       {fake.Fail(400), []string{"b"}, []string{"refused:a"}},
		"401":              {fake.Fail(401), []string{"a", "b"}, nil},
		"403":              {fake.Fail(403), []string{"a", "b"}, nil},
		"429 from a proxy": {fake.Reply(429, "<html>", "Retry-After", "3600"), []string{"a", "b"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			server, dir := startTwilio(t), t.TempDir()
			server.Script(c.step)
			first := open(t, dir, server.Base(), "a", "b")
			flush(t, first)
			first.box.close()
			restarted := open(t, dir, server.Base())
			flush(t, restarted)
			wantDelivered(t, server, c.delivered...)
			wantHeld(t, restarted, c.held...)
		})
	}
}

func TestCredentialsThatTheSDKRejectsLoseNothing(t *testing.T) {
	server := startTwilio(t)
	t.Setenv("TWILIO_AUTH_TOKEN", "to-ken")
	o := open(t, t.TempDir(), server.Base(), "a")
	flush(t, o)
	wantHeld(t, o, "pending:a")
}

func TestDamagedFileDoesNotBlockTheRest(t *testing.T) {
	server := startTwilio(t)
	o := open(t, t.TempDir(), server.Base(), "a")
	must(t, os.WriteFile(o.box.path(pending, "0.json"), []byte("{"), 0o600))
	flush(t, o)
	wantDelivered(t, server, "a")
	wantHeld(t, o, "refused:")
}

// A copy of the folder, taken while Twilio holds a request, is what a crash leaves.
func TestCrashInMidSend(t *testing.T) {
	server, dir, crashed := startTwilio(t), t.TempDir(), t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	server.Script(fake.OK, func(x *fake.Exchange) {
		for _, folder := range []string{pending, sending} {
			if err := os.CopyFS(filepath.Join(crashed, folder), os.DirFS(filepath.Join(dir, folder))); err != nil {
				t.Error(err)
			}
		}
		stop()
		fake.OK(x)
	})
	o := open(t, dir, server.Base(), "a", "b", "c")
	must(t, o.serve(ctx, nil))
	wantHeld(t, o, "pending:c") // a clean stop lets the send finish

	restarted := open(t, crashed, server.Base())
	flush(t, restarted)
	wantDelivered(t, server, "a", "b", "c")
	wantHeld(t, restarted, "unsure:b")
}

func TestAlertsGoOutWhenTheCircuitCloses(t *testing.T) {
	setCredentials(t)
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var delivered, want []string
		mended := time.Now().Add(2 * time.Minute)
		o := open(t, t.TempDir(), testkit.Base(func(_ *http.Request, body []byte) (*http.Response, error) {
			if time.Now().Before(mended) {
				return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
			}
			mu.Lock()
			defer mu.Unlock()
			delivered = append(delivered, textOf(string(body)))
			return testkit.Reply(201, `{"sid":"SM1"}`), nil
		}))
		last, done := make(chan struct{}), make(chan error)
		go func() { done <- o.serve(t.Context(), last) }()
		start := time.Now()
		for i := range 12 {
			want = append(want, fmt.Sprint("alert ", i))
			must(t, o.add(alert{Text: want[i]}))
			time.Sleep(15 * time.Second)
		}
		mu.Lock()
		if state := o.twilio.Stats().State; state != policy.Open || len(delivered) > 0 {
			t.Errorf("after 3 minutes the circuit is %s and %q went out", state, delivered)
		}
		mu.Unlock()

		close(last)
		must(t, <-done)
		if took := time.Since(start); !slices.Equal(delivered, want) || took > 5*time.Minute+2*retryEvery {
			t.Errorf("after %v Twilio had sent %q", took, delivered)
		}
		wantHeld(t, o)
	})
}

// TestTwentyAlertsInTrouble runs the program for an hour at most. Twilio is in
// trouble for the first 20 minutes.
func TestTwentyAlertsInTrouble(t *testing.T) {
	setCredentials(t)
	const number = "+447700900123"
	for name, c := range map[string]struct {
		status      int // zero breaks the connection
		retryAfter  string
		onlyWrites  bool
		tried, sent int
		left        string
	}{
		"outage":             {status: 503, tried: 1, sent: 19, left: "unsure: 1"},
		"broken connections": {tried: 1, sent: 19, left: "unsure: 1"},
		"only sending fails": {status: 503, onlyWrites: true, tried: maxStreak, left: "pending: 17"},
		"all are refused":    {status: 400, tried: maxStreak, left: "pending: 17"},
		"account suspended":  {status: 403, tried: 1, left: "pending: 20"},
		"told to wait":       {status: 429, retryAfter: "1800", tried: 1, sent: 20, left: "<nil>"},
		"past the interrupt": {status: 429, retryAfter: "Sun, 02 Jan 2000 00:00:00 GMT", tried: 1, left: "pending: 20"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log testkit.Log
				tried, sent, mended := 0, 0, time.Now().Add(20*time.Minute)
				base := testkit.Base(func(req *http.Request, _ []byte) (*http.Response, error) {
					write := req.Method == http.MethodPost
					if time.Now().After(mended) || (c.onlyWrites && !write) {
						if write {
							sent++
						}
						return testkit.Reply(200, "{}"), nil
					}
					if write {
						tried++
					}
					if c.status == 0 {
						return nil, io.ErrUnexpectedEOF
					}
					return testkit.Reply(c.status, `{"code":21211,"message":"`+number+`"}`, "Retry-After", c.retryAfter), nil
				})
				ctx, stop := context.WithTimeout(t.Context(), time.Hour)
				defer stop()
				err := run(ctx, []string{t.TempDir(), "+1", number}, strings.NewReader(strings.Repeat("alert\n", 20)), log.Logger(), transport.WithBase(base))
				if tried != c.tried || sent != c.sent || !strings.HasSuffix(fmt.Sprint(err), c.left) {
					t.Errorf("%d were tried in the trouble and %d sent after it, ending in %v", tried, sent, err)
				}
				if said := fmt.Sprint(log.String(), err); strings.Contains(said, number) || strings.Contains(said, "AC123") {
					t.Errorf("it said %s", said)
				}
			})
		})
	}
}

func TestTwoRunsShareAFolder(t *testing.T) {
	setCredentials(t)
	synctest.Test(t, func(t *testing.T) {
		args, delivered := []string{t.TempDir(), "+1", "+2"}, make(chan string, 10)
		slow := transport.WithBase(testkit.Base(func(_ *http.Request, body []byte) (*http.Response, error) {
			delivered <- textOf(string(body))
			time.Sleep(time.Second)
			return testkit.Reply(201, "{}"), nil
		}))
		first := make(chan error)
		go func() { first <- run(t.Context(), args, strings.NewReader("a"), testkit.Quiet, slow) }()
		got := <-delivered
		must(t, errors.Join(run(t.Context(), args, strings.NewReader("b"), testkit.Quiet, slow), <-first))
		if got += <-delivered; got != "ab" || len(delivered) > 0 {
			t.Errorf("Twilio sent %q and %d more", got, len(delivered))
		}
	})
}
