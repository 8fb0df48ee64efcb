package redisstore_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const childVariable = "HOLDFAST_TEST_CHILD"

type silence struct{}

func (silence) Printf(context.Context, string, ...any) {}

func TestMain(m *testing.M) {
	redis.SetLogger(silence{}) // go-redis logs each failed dial
	if job := strings.Fields(os.Getenv(childVariable)); len(job) == 3 {
		fmt.Println(child(job[0], job[1], job[2]))
		return
	}
	_ = flag.Set("test.parallel", "64") // they mostly wait; the command line can still override it
	m.Run()
}

// child is a process that lives for one request, and closes nothing.
func child(preset, redisAddr, url string) string {
	cfg := presets.Twilio()
	if preset == "alerts" {
		cfg = presets.TwilioAlerts()
	}
	cfg.Name = "vendor"
	client := redis.NewClient(&redis.Options{Addr: redisAddr})
	if preset == "late" {
		p := &tap{clock: &clock{}}
		p.elapse(61 * time.Second)
		client.AddHook(p)
	}
	t, err := transport.New(cfg, policy.WithStore(redisstore.New(client, patient)), policy.WithLogger(testkit.Quiet))
	if err != nil {
		return err.Error()
	}
	status, _, err := testkit.Fetch(context.Background(), t.Client(), http.MethodPost, url, "Body=alert")
	if errors.Is(err, policy.ErrOpen) {
		return "refused"
	}
	return fmt.Sprint(status)
}

// spawn starts a child, and returns it with what waits for its answer.
func spawn(t *testing.T, job ...string) (*exec.Cmd, func() string) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"="+strings.Join(job, " "), "GORACE=atexit_sleep_ms=0")
	out, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() { kill(cmd) })
	return cmd, func() string {
		line, err := bufio.NewReader(out).ReadString('\n')
		testkit.Must(t, errors.Join(err, cmd.Wait()))
		return strings.TrimSpace(line)
	}
}

func TestOneCallProcesses(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name      string
		succeeds  int64 // which request does
		wantsSent int64
	}{{"a dead vendor", 0, 5}, {"a success among the failures", 5, 10}} {
		s := startServer(t)
		var sent atomic.Int64
		twilio := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if sent.Add(1) != c.succeeds {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}))
		defer twilio.Close()
		refused := int64(0)
		for range 12 {
			if _, answer := spawn(t, "alerts", s.addr, twilio.URL); answer() == "refused" {
				refused++
			}
		}
		testkit.Equal(t, c.name+": requests", sent.Load(), c.wantsSent)
		testkit.Equal(t, c.name+": refusals", refused, 12-c.wantsSent)
	}
}

func TestTheProberIsKilled(t *testing.T) {
	t.Parallel()
	f, s := newFleet(t, presets.Twilio().Breaker)
	f.oneCallEach("fffff")
	f.elapse(61 * time.Second)
	var probing atomic.Bool
	hangs := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice the client's death
		probing.Store(true)
		<-r.Context().Done()
	}))
	defer hangs.Close()
	prober, _ := spawn(t, "late", s.addr, hangs.URL)
	testkit.Await(t, "the probe arrives", probing.Load)
	kill(prober)

	testkit.Equal(t, "admitted under the lease", f.oneCallEach("s"), 0)
	f.elapse(31 * time.Second) // the total timeout and a second
	testkit.Equal(t, "admitted after it", f.oneCallEach("ss"), 2)
}
