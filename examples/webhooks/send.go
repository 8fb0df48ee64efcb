package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/holdfast/holdfast/outbox"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// newClient returns a client with a circuit for each host.
func newClient(allowPrivate bool, log *slog.Logger) (*http.Client, error) {
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	if !allowPrivate {
		dialer.Control = refusePrivate
	}
	// It has no proxy, which would connect to addresses that the dialer never sees.
	base := &http.Transport{DialContext: dialer.DialContext, ForceAttemptHTTP2: true, MaxIdleConns: 500, IdleConnTimeout: time.Minute}
	cfg := presets.Default("webhooks")
	cfg.Rules.NoRedirects = true // a signed webhook is for the URL that the customer gave
	t, err := transport.New(cfg, transport.WithBase(base), policy.WithLogger(log))
	if err != nil {
		return nil, err
	}
	return t.Client(), nil
}

// send delivers one webhook. Only a 2xx counts, and only a 410 asks for no more tries.
func (s *shop) send(ctx context.Context, e event) error {
	var url, secret string
	err := s.pool.QueryRow(ctx, "SELECT url, secret FROM shop_customers WHERE name = $1", e.Customer).Scan(&url, &secret)
	if errors.Is(err, pgx.ErrNoRows) {
		return outbox.Reject(errors.New("the customer is gone"))
	} else if err != nil {
		return outbox.NotYet(err)
	}
	req, err := signedRequest(ctx, url, secret, e)
	if err != nil {
		return outbox.Reject(err)
	}
	resp, err := s.client.Do(req)
	if errors.Is(err, errPrivate) {
		return outbox.Reject(errPrivate)
	} else if err != nil {
		return outbox.NotYet(err)
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode/100 == 2:
		return nil
	case resp.StatusCode == http.StatusGone:
		return outbox.Reject(errors.New("the endpoint is gone (status 410)"))
	default:
		return outbox.NotYet(fmt.Errorf("status %d", resp.StatusCode))
	}
}

func signedRequest(ctx context.Context, url, secret string, e event) (*http.Request, error) {
	body, err := json.Marshal(map[string]any{"type": "order.placed", "timestamp": e.Placed, "data": e})
	if err != nil {
		return nil, err
	}
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return nil, err
	}
	// The receiver drops a repeat by its identifier, and refuses a signature that is old.
	id, now := "msg_"+outbox.MessageID(ctx), time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(standardwebhooks.HeaderWebhookID, id)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return req, nil
}
