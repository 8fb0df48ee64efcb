package otelx

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
)

// These bound the cache. Past them, attributes are built anew for each attempt.
const (
	maxEndpoints = circuit.MaxCircuits
	maxEndings   = 16
	maxHostBytes = 260
)

// A target is what the attempts that share an endpoint have in common.
type target struct {
	guard, route, method, host string
	defaultPort                int
}

// An endpoint holds the attributes of one target, ready for use.
type endpoint struct {
	target
	spanName    string
	spanOptions []trace.SpanStartOption
	labels      []attribute.KeyValue // for the metric
	endings     atomic.Pointer[[]ending]
}

// An ending caches the metric's attributes for one status and error type.
type ending struct {
	answer    answer
	errorType string
	options   []metric.RecordOption
}

type endpoints struct {
	first    atomic.Pointer[endpoint] // often the only one, and found without hashing
	byTarget sync.Map                 // target → *endpoint

	mu    sync.Mutex
	count int
	hosts labels
}

func (es *endpoints) of(attempt *call.Info, method string, req *http.Request) *endpoint {
	t := target{guard: attempt.Guard, route: attempt.Route, method: method, host: req.URL.Host, defaultPort: defaultPort(req.URL.Scheme)}
	if e := es.first.Load(); e != nil && e.target == t {
		return e
	}
	if e, ok := es.byTarget.Load(t); ok {
		return e.(*endpoint)
	}
	return es.add(t)
}

func (es *endpoints) add(t target) *endpoint {
	// The host is a slice of the URL, which must not be kept: it may be large or secret.
	t.host = strings.Clone(t.host[:min(len(t.host), maxHostBytes)])
	u := url.URL{Host: strings.ToLower(t.host)}
	address, port := u.Hostname(), t.defaultPort
	if stated, err := strconv.Atoi(u.Port()); err == nil {
		port = stated
	}
	common := []attribute.KeyValue{semconv.HTTPRequestMethodKey.String(t.method)}
	if t.guard != "" {
		common = append(common, text(nameKey, t.guard))
	}
	e := &endpoint{target: t, spanName: t.method}
	if t.method == other {
		e.spanName = "HTTP"
	}
	if at := strings.Index(t.route, "/"); at >= 0 {
		template := clean(strings.TrimSuffix(t.route[at:], "{$}"))
		e.spanName += " " + template
		common = append(common, semconv.URLTemplate(template))
	}
	e.labels = slices.Concat(common, []attribute.KeyValue{text(semconv.ServerAddressKey, address), semconv.ServerPort(port)})
	e.spanOptions = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(e.labels...)}

	es.mu.Lock()
	defer es.mu.Unlock()
	named := es.hosts.admit(address+":"+strconv.Itoa(port), maxLabels)
	if !named {
		e.labels = slices.Concat(common, []attribute.KeyValue{semconv.ServerAddress(other)})
	}
	if es.count < maxEndpoints {
		if known, ok := es.byTarget.LoadOrStore(t, e); ok {
			return known.(*endpoint)
		}
		es.count++
		es.first.CompareAndSwap(nil, e)
	}
	return e
}

// series returns the options that record a duration under the right attributes.
func (e *endpoint) series(a answer, errorType string) []metric.RecordOption {
	var known []ending
	seen := e.endings.Load()
	if seen != nil {
		known = *seen
	}
	for i := range known {
		if known[i].answer == a && known[i].errorType == errorType {
			return known[i].options
		}
	}
	attrs := a.append(slices.Clone(e.labels))
	if errorType != "" {
		attrs = append(attrs, semconv.ErrorTypeKey.String(errorType))
	}
	options := []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(attrs...))}
	if len(known) < maxEndings {
		// If the swap loses a race, a later attempt caches this ending.
		e.endings.CompareAndSwap(seen, new(append(slices.Clip(known), ending{a, errorType, options})))
	}
	return options
}

// An answer is what a response's first line says. The zero value is no response.
type answer struct {
	status  int
	version string
}

func answerOf(resp *http.Response) answer {
	a := answer{status: resp.StatusCode}
	switch [2]int{resp.ProtoMajor, resp.ProtoMinor} {
	case [2]int{1, 0}:
		a.version = "1.0"
	case [2]int{1, 1}:
		a.version = "1.1"
	case [2]int{2, 0}:
		a.version = "2"
	case [2]int{3, 0}:
		a.version = "3"
	}
	return a
}

func (a answer) append(attrs []attribute.KeyValue) []attribute.KeyValue {
	if a.status != 0 {
		attrs = append(attrs, semconv.HTTPResponseStatusCode(a.status))
	}
	if a.version != "" {
		attrs = append(attrs, semconv.NetworkProtocolVersion(a.version))
	}
	return attrs
}

func defaultPort(scheme string) int {
	if scheme == "http" {
		return 80
	}
	return 443
}
