package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// postAlert posts {"text": text} to webhook, taking 30 s at most. It passes on no
// error from net/http, as those quote the URL. policy.Redact would keep its host,
// which for some webhooks is the secret.
func postAlert(ctx context.Context, webhook, text string, opts ...transport.Option) error {
	cfg := presets.Default("SanctionsAlert")
	cfg.Rules.NoRedirects = true // a redirected POST becomes a GET, which would pass for a delivery
	cfg.Rules.OneCircuit = true  // or the log would name the circuit after the host
	t, err := transport.New(cfg, opts...)
	if err != nil {
		return err
	}
	body, err := json.Marshal(map[string]string{"text": text})
	if err != nil {
		return err
	}
	// A shutdown must not swallow the alert.
	req, err := http.NewRequestWithContext(context.WithoutCancel(ctx), http.MethodPost, webhook, bytes.NewReader(body))
	if err != nil {
		return errors.New("the webhook's URL is malformed")
	}
	req.Header.Set("Content-Type", "application/json")
	// The key allows retries, also beside an attempt that hangs. Two alerts are better than none.
	req.Header.Set("Idempotency-Key", rand.Text())

	resp, err := t.Client().Do(req)
	switch {
	case policy.NotSent(err):
		return errors.New("could not connect to the webhook")
	case errors.Is(err, policy.ErrTimeout):
		return errors.New("the webhook did not answer in time")
	case err != nil:
		return errors.New("the connection to the webhook failed")
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered %d", resp.StatusCode)
	}
	return nil
}
