package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
)

// scrape runs the job and calls until the circuit opens, then reads the endpoint.
func scrape(t *testing.T) string {
	vendor := deadVendor()
	defer vendor.Close()
	handler, err := metricsHandler()
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(handler)
	defer server.Close()
	app, err := newApp(vendor.URL, 500*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	watched, err := policy.NewGuard(policy.Policy{Name: "watched", Observe: true}, otelx.Instrument())
	if err != nil {
		t.Fatal(err)
	}
	defer runtime.KeepAlive(watched)
	if err := app.sync(t.Context()); err == nil {
		t.Fatal("the job succeeded")
	}
	for calls := 0; !errors.Is(err, policy.ErrOpen); calls++ {
		if err = app.fetch(t.Context()); calls == 20 {
			t.Fatalf("the last call got %v", err)
		}
	}
	status, page, err := testkit.Fetch(t.Context(), server.Client(), http.MethodGet, server.URL+"/metrics", "")
	if err != nil || status != http.StatusOK {
		t.Fatalf("got %d, %v: %s", status, err, page)
	}
	runtime.KeepAlive(app)
	return page
}

// sample returns the value of the first series of a metric that has all the labels.
func sample(page, metric string, labels ...string) (value float64, found bool) {
	for line := range strings.Lines(page) {
		found = strings.HasPrefix(line, metric+"{")
		for _, label := range labels {
			found = found && strings.Contains(line, label)
		}
		if found {
			_, text, _ := strings.Cut(strings.TrimSpace(line), "} ")
			value, err := strconv.ParseFloat(text, 64)
			return value, err == nil
		}
	}
	return 0, false
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestScrape(t *testing.T) {
	start := time.Now().Unix()
	page, rules, manual := scrape(t), read(t, "alerts.yml"), read(t, "../../docs/telemetry.md")

	t.Run("values", func(t *testing.T) {
		const prices = `holdfast_name="prices"`
		for _, want := range []struct {
			metric string
			labels []string
			value  float64
		}{
			{"holdfast_circuit_state", []string{prices, `holdfast_state="open"`}, 1},
			{"holdfast_calls_total", []string{prices, `holdfast_outcome="success"`}, 0},
			{"holdfast_give_ups_total", []string{`holdfast_name="OFSISync"`}, 1},
		} {
			if got, found := sample(page, want.metric, want.labels...); !found || got != want.value {
				t.Errorf("%s%v is %v, want %v", want.metric, want.labels, got, want.value)
			}
		}
		for metric, label := range map[string]string{
			"holdfast_lost_total":                         prices,
			"holdfast_held_total":                         prices,
			"holdfast_retries_total":                      prices,
			"holdfast_calls_total":                        `holdfast_outcome="failure"`,
			"http_client_request_duration_seconds_bucket": `le="180"`,
		} {
			if got, _ := sample(page, metric, prices, label); got == 0 {
				t.Errorf("%s{%s} counted nothing", metric, label)
			}
		}
		if at, _ := sample(page, "holdfast_last_give_up_seconds"); int64(at) < start || int64(at) > time.Now().Unix() {
			t.Errorf("the job gave up at %v", at)
		}
		if strings.Contains(page, "hunter2") {
			t.Error("the page holds the API key")
		}
	})

	t.Run("the rules use what is served", func(t *testing.T) {
		selectors := regexp.MustCompile(`((?:holdfast|http)_\w+)(?:\{(.*?)\})?(?:\[|\) >)`).FindAllStringSubmatch(rules, -1)
		if len(selectors) < strings.Count(rules, "alert:") {
			t.Fatalf("found only %q", selectors)
		}
		for _, s := range selectors {
			matchers := strings.TrimSuffix(strings.TrimSuffix(s[2], `holdfast_observed=""`), ",") // which asks for no such label
			label, values, _ := strings.Cut(strings.Replace(matchers, "429", "503", 1), "=")      // the one status that this vendor gives
			for value := range strings.SplitSeq(strings.Trim(values, `~"`), "|") {
				var labels []string
				if label != "" {
					labels = []string{label + `="` + value + `"`}
				}
				if _, found := sample(page, s[1], labels...); !found {
					t.Errorf("no series is %s%v", s[1], labels)
				}
			}
		}
		for _, name := range regexp.MustCompile(`holdfast_\w+`).FindAllString(rules, -1) {
			if !strings.Contains(page, name+"{") && !strings.Contains(page, name+"=") {
				t.Errorf("%s is neither a metric nor a label", name)
			}
		}
	})

	t.Run("the manual is complete", func(t *testing.T) {
		for _, m := range regexp.MustCompile(`# TYPE ((?:holdfast|http)_\w+)`).FindAllStringSubmatch(page, -1) {
			if !strings.Contains(manual, "`"+m[1]+"`") {
				t.Errorf("it lacks %s", m[1])
			}
		}
	})
}

func TestRulesFire(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		stop := t.Skip
		if os.Getenv("CI") != "" {
			stop = t.Fatal
		}
		stop("promtool, which comes with Prometheus, is not installed")
	}
	for _, args := range [][]string{{"check", "rules", "alerts.yml"}, {"test", "rules", "testdata/alerts_test.yml"}} {
		if out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}
