package transport_test

import (
	"context"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// everything returns a config with every section on, and every hook in use.
func everything() transport.Config {
	cfg := presets.Default("api")
	cfg.Timeout = policy.Timeout{Total: time.Minute, Attempt: 40 * time.Second, Idle: 30 * time.Second, Stream: time.Minute}
	cfg.Retry = policy.Retry{Attempts: 4, Max: 2 * time.Millisecond, HedgeAfter: 30 * time.Second}
	cfg.Limit = policy.Limit{Concurrency: 64, Adaptive: true, Rate: 1e6, Burst: 100, Pause: true}
	cfg.Rules = transport.Rules{
		NeedsKey: func(req *http.Request) bool { return req.Method == http.MethodPost },
		Judge:    func(_ *http.Response, _ []byte, v transport.Verdict) transport.Verdict { return v },
		Subject:  func(_ *http.Request, body []byte) string { return strconv.Itoa(len(body)) },
		Quota:    func(http.Header) transport.Quota { return transport.Quota{} },
		Sign: func(req *http.Request) error {
			req.Header.Set("Signature", "signed")
			return nil
		},
	}
	return cfg
}

func decline(_ *http.Request, cause error) (*http.Response, error) { return nil, cause }

func TestConformance(t *testing.T) {
	adds := []string{"Idempotency-Key", "Signature"}
	type wrapper = func(http.RoundTripper) http.RoundTripper
	alone := func(position int) wrapper {
		return func(base http.RoundTripper) http.RoundTripper {
			cfg := everything()
			return layers(rig.Guard(t, cfg.Policy), &cfg.Rules, decline)[position](base)
		}
	}
	whole := func(l layout, cfg transport.Config, fallbacks ...transport.FallbackFunc) wrapper {
		return func(base http.RoundTripper) http.RoundTripper { return l.build(t, cfg, base, fallbacks...).Transport }
	}
	standard := presets.Default("api")
	standard.Retry.Max, standard.Retry.Attempts = 2*time.Millisecond, 3 // too few to begin a hold
	clientFor := func(base http.RoundTripper) http.RoundTripper {
		tr := rig.Transport(t, standard, transport.WithBase(base))
		// A channel made outside a synctest bubble would stop its clock.
		ctx, cancel := context.WithCancel(context.Background())
		_ = cancel // it lasts as long as the client
		return tr.ClientFor(ctx).Transport
	}
	for name, subject := range map[string]conformance.Subject{
		"Fallback":       {New: alone(0)},
		"Breaker":        {New: alone(1)},
		"Timeout":        {New: alone(2), TimesOut: true},
		"IdempotencyKey": {New: alone(3), Adds: adds[:1]},
		"Retry":          {New: alone(4), Retries: true},
		"Limit":          {New: alone(5)},
		"AttemptTimeout": {New: alone(6), TimesOut: true},
		"Sign":           {New: alone(7), Adds: adds[1:]},
		"default":        {New: whole(merged, standard), Retries: true, TimesOut: true},
		"everything":     {New: whole(merged, everything(), decline), Adds: adds, Retries: true, TimesOut: true},
		"separated":      {New: whole(separated, everything(), decline), Adds: adds, Retries: true, TimesOut: true},
		"ClientFor":      {New: clientFor, Retries: true, TimesOut: true},
	} {
		t.Run(name, func(t *testing.T) { conformance.Run(t, subject) })
	}
}
