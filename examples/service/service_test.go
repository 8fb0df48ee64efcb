package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

func TestMain(m *testing.M) {
	sdktest.OnlyEnv("STRIPE_SECRET_KEY", "sk_test_123")
	os.Exit(m.Run())
}

const latency = 50 * time.Millisecond

// well has what each of the three dependencies would answer.
var well = holdfasttest.Answer(http.StatusOK, `{"id":"pi_1","count":3,"choices":[{"message":{"content":"Tea"}}]}`, "Content-Type", "application/json")

type dependency struct{ name, host, method, path string }

var dependencies = []dependency{
	{"Stripe", "api.stripe.com", http.MethodPost, "/orders/%d/payment"},
	{"OpenAI", "api.openai.com", http.MethodPost, "/summaries/%d"},
	{"stock", "stock.internal", http.MethodGet, "/stock/%d"},
}

func start(t *testing.T, base http.RoundTripper) *service {
	t.Helper()
	s, err := newService("stock.internal", "model", transport.WithBase(base), policy.WithLogger(testkit.Quiet))
	testkit.Must(t, err)
	return s
}

func ask(h http.Handler, method, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, path, nil))
	return w
}

// A result is how one request to the API ended.
type result struct {
	needs    dependency
	at, took time.Duration
	status   int
}

// load sends 20 requests a second to each route, and returns their results.
func load(s *service, length time.Duration) (results []result) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	api, began := s.api(), time.Now()
	for n := 0; time.Since(began) < length; n++ {
		for _, d := range dependencies {
			wg.Go(func() {
				at := time.Since(began)
				status := ask(api, d.method, fmt.Sprintf(d.path, n)).Code
				mu.Lock()
				defer mu.Unlock()
				results = append(results, result{d, at, time.Since(began) - at, status})
			})
		}
		time.Sleep(time.Second / 20)
	}
	wg.Wait()
	return results
}

func TestAnOutageCostsOnlyTheHandlersThatNeedIt(t *testing.T) {
	const begins, ends = 10 * time.Second, 130 * time.Second
	faults := map[string]holdfasttest.Behavior{
		"503": holdfasttest.Status(http.StatusServiceUnavailable).After(latency), "refused": holdfasttest.Refused, "hang": holdfasttest.Hang,
	}
	for _, down := range dependencies {
		for name, fault := range faults {
			t.Run(down.name+" "+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					began := time.Now()
					s := start(t, holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
						if at := time.Since(began); req.URL.Host == down.host && at >= begins && at < ends {
							return fault(req, body)
						}
						return well.After(latency)(req, body)
					}))
					time.AfterFunc(time.Minute, func() { wantHealth(t, s, down) })

					var during, atOnce int
					for _, r := range load(s, ends+70*time.Second) {
						switch {
						case r.took > budget:
							t.Fatalf("over the budget: %+v", r)
						case r.needs != down, r.at < begins, r.at > ends+65*time.Second:
							if r.status != http.StatusOK || r.took != latency {
								t.Fatalf("the outage touched %+v", r)
							}
						case r.at >= begins+5*time.Second && r.at < ends:
							during++
							if r.status == http.StatusServiceUnavailable && r.took == 0 {
								atOnce++
							}
						}
					}
					t.Logf("%d of %d got a 503 at once", atOnce, during)
					if atOnce < during*2/3 {
						t.Error("want at least two thirds")
					}
				})
			})
		}
	}
}

func wantHealth(t *testing.T, s *service, down dependency) {
	status := ask(s.admin(), http.MethodGet, "/status")
	for _, d := range dependencies {
		want := policy.Working
		if d == down {
			want = policy.Failing
		}
		if status.Code != http.StatusOK || !strings.Contains(status.Body.String(), fmt.Sprintf("%q:%q", d.name, want)) {
			t.Errorf("the status is %d %s, want %s to be %s", status.Code, status.Body, d.name, want)
		}
	}
}

func TestMetricsAndTheDashboardShowEachDependency(t *testing.T) {
	s := start(t, well)
	for _, d := range dependencies {
		testkit.Equal(t, d.name, ask(s.api(), d.method, fmt.Sprintf(d.path, 1)).Code, http.StatusOK)
		for _, path := range []string{"/metrics", "/dashboard?get=live"} {
			if page := ask(s.admin(), http.MethodGet, path).Body.String(); !strings.Contains(page, `"`+d.name+`"`) {
				t.Errorf("%s lacks %s", path, d.name)
			}
		}
	}
}

func TestShutdownRefusesWhatWaitsAndFinishesWhatWasSent(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	s := start(t, holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
		close(arrived) // a second payment would panic
		<-release
		return well(req, body)
	}))
	var payments *policy.Guard
	for _, g := range s.mux.Guards() {
		if p := g.Policy(); p.Name == "Stripe" {
			payments, p.Limit.Concurrency = g, 1
			testkit.Must(t, g.Update(p))
		}
	}
	api, admin := listen(t), listen(t)
	ctx, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	ended := make(chan error, 1)
	go func() { ended <- s.serve(ctx, api, admin) }()
	statuses := make(chan int, 2)
	pay := func(order int) {
		status, _, _ := testkit.Fetch(t.Context(), http.DefaultClient, http.MethodPost, fmt.Sprintf("http://%s/orders/%d/payment", api.Addr(), order), "")
		statuses <- status
	}

	go pay(1)
	<-arrived
	go pay(2)
	testkit.Await(t, "a queued payment", func() bool { return payments.Stats().Circuits[0].Limit.Queued == 1 })
	shutDown()
	testkit.Equal(t, "the queued payment", <-statuses, http.StatusServiceUnavailable)
	close(release)
	testkit.Equal(t, "the payment under way", <-statuses, http.StatusOK)
	testkit.Must(t, <-ended)
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	return l
}
