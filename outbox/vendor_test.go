package outbox

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v85"
	"github.com/twilio/twilio-go"
	"github.com/twilio/twilio-go/client"
	api "github.com/twilio/twilio-go/rest/api/v2010"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A fault is what the vendor does with one request. The zero value is a success.
type fault struct {
	status     int  // the answer, in place of a success
	reset      bool // it breaks the connection instead
	acts       bool // the write takes effect all the same
	retryAfter string
	then       func() // runs before the answer
}

var lostAnswer = fault{acts: true, reset: true}

// A vendor plays Twilio, which can list its messages, and Stripe, which honours keys.
// A write is known by its recipient or its description.
type vendor struct {
	addr string

	mu       sync.Mutex
	script   []fault                   // for the next writes
	weather  func(*http.Request) fault // for all other requests
	effects  map[string]int
	keys     map[string]bool
	requests []string // the key of each write
	acted    []string // the name of each that took effect
}

func startVendor(t testing.TB, script ...fault) *vendor { return startStrictVendor(t, 0, script...) }

// startStrictVendor drops a request that is not whole so long after its first byte.
func startStrictVendor(t testing.TB, readTimeout time.Duration, script ...fault) *vendor {
	v := &vendor{script: script, effects: map[string]int{}, keys: map[string]bool{}}
	server := httptest.NewUnstartedServer(v)
	server.Config.ReadTimeout, server.Config.IdleTimeout = readTimeout, time.Hour
	server.Start()
	t.Cleanup(server.Close)
	v.addr = server.Listener.Addr().String()
	return v
}

func (v *vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ParseForm() != nil {
		panic(http.ErrAbortHandler)
	}
	f, body := v.handle(r)
	if f.then != nil {
		f.then()
	}
	if f.reset {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json")
	if f.status != 0 {
		w.Header().Set("Retry-After", f.retryAfter)
		w.WriteHeader(f.status)
		body = fmt.Sprintf(`{"code":1,"status":%d,"message":%[2]q,"error":{"type":"api_error","message":%[2]q}}`, f.status, secret)
	}
	fmt.Fprint(w, body)
}

func (v *vendor) handle(r *http.Request) (f fault, body string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	write, name := r.Method == http.MethodPost, r.Form.Get("To")+r.Form.Get("description")
	if write && len(v.script) > 0 {
		f, v.script = v.script[0], v.script[1:]
	} else if v.weather != nil {
		f = v.weather(r)
	}
	if !write {
		list, _ := json.Marshal(make([]struct{}, v.effects[name]))
		return f, `{"messages":` + string(list) + `}`
	}
	key := r.Header.Get("Idempotency-Key")
	v.requests = append(v.requests, key)
	if known := strings.HasPrefix(r.URL.Path, "/v1/") && key != "" && v.keys[key]; !known && (f.acts || (f.status == 0 && !f.reset)) {
		v.effects[name]++
		v.acted = append(v.acted, name)
		v.keys[key] = true
	}
	return f, `{"id":"pi_1","sid":"SM1"}`
}

func (v *vendor) setWeather(weather func(*http.Request) fault) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.weather = weather
}

func (v *vendor) setScript(script ...fault) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.script = script
}

// order returns the names of the writes that took effect.
func (v *vendor) order() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return strings.Join(v.acted, " ")
}

func (v *vendor) count() (requests, effects int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, n := range v.effects {
		effects += n
	}
	return len(v.requests), effects
}

func (v *vendor) want(t *testing.T, requests, effects int) {
	t.Helper()
	if got, acted := v.count(); got != requests || acted != effects {
		t.Errorf("the vendor got %d writes and acted on %d, want %d and %d", got, acted, requests, effects)
	}
}

// secret is the credential of both SDKs, and the vendor quotes it in its errors.
const secret = "s3cretT0ken"

// sdks are the real SDKs, with every request sent to one address.
type sdks struct {
	twilio, stripe *transport.Transport
	payments       *stripe.Client
}

type redirect struct {
	addr string
	http.Transport
}

func (r *redirect) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host = "http", r.addr
	return r.Transport.RoundTrip(req)
}

// once leaves every repeat to the outbox.
func once(cfg *transport.Config) {
	cfg.Retry.Hold, cfg.Retry.Attempts, cfg.Breaker = 0, 1, policy.Breaker{}
}

func newSDKs(addr string, tweak func(*transport.Config), opts ...transport.Option) *sdks {
	build := func(cfg transport.Config) *transport.Transport {
		tweak(&cfg)
		t, err := transport.New(cfg, append(opts, transport.WithBase(&redirect{addr: addr}), policy.WithLogger(testkit.Quiet))...)
		if err != nil {
			panic(err)
		}
		return t
	}
	s := &sdks{twilio: build(presets.Twilio()), stripe: build(presets.Stripe())}
	s.payments = stripe.NewClient(secret, stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		HTTPClient: s.stripe.Client(), MaxNetworkRetries: stripe.Int64(0), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})))
	return s
}

func twilioAPI(httpClient *http.Client) *api.ApiService {
	c := &client.Client{Credentials: client.NewCredentials("AC123", secret), HTTPClient: httpClient}
	c.SetAccountSid("AC123")
	return twilio.NewRestClientWithParams(twilio.ClientParams{Client: c}).Api
}

func (s *sdks) text(ctx context.Context, to string) error {
	_, err := twilioAPI(s.twilio.ClientFor(ctx)).CreateMessage(&api.CreateMessageParams{To: &to})
	return err
}

func (s *sdks) wasTexted(ctx context.Context, to string, _ time.Time) (bool, error) {
	page, err := twilioAPI(s.twilio.ClientFor(ctx)).PageMessage(&api.ListMessageParams{To: &to}, "", "")
	return err == nil && len(page.Messages) > 0, err
}

func (s *sdks) pay(ctx context.Context, order string) error { return s.payWithKey(ctx, order, nil) }

func (s *sdks) payWithKey(ctx context.Context, order string, key *string) error {
	_, err := s.payments.V1PaymentIntents.Create(ctx, &stripe.PaymentIntentCreateParams{Params: stripe.Params{IdempotencyKey: key}, Description: &order})
	return err
}
