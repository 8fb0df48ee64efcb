package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/holdfast/holdfast/outbox"
)

// The lock lets processes that start together make the tables one after another.
const tables = `
SELECT pg_advisory_xact_lock(hashtext('shop tables'));
CREATE TABLE IF NOT EXISTS shop_customers (name text PRIMARY KEY, url text NOT NULL, secret text NOT NULL, orders bigint NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS shop_orders (customer text REFERENCES shop_customers, number bigint, item text NOT NULL, PRIMARY KEY (customer, number))`

// An event is what the outbox stores. The URL and the secret are looked up as it is sent, so
// that a change reaches the webhooks that are waiting.
type event struct {
	Customer string    `json:"customer"`
	Order    int64     `json:"order"` // counted from 1 for each customer
	Item     string    `json:"item"`
	Placed   time.Time `json:"placed"`
}

// A shop is the application.
type shop struct {
	pool         *pgxpool.Pool
	client       *http.Client
	allowPrivate bool
	box          *outbox.Box
	webhooks     *outbox.Queue[event]
}

func openShop(ctx context.Context, pool *pgxpool.Pool, allowPrivate bool, log *slog.Logger) (*shop, error) {
	if _, err := pool.Exec(ctx, tables); err != nil {
		return nil, err
	}
	client, err := newClient(allowPrivate, log)
	if err != nil {
		return nil, err
	}
	s := &shop{pool: pool, client: client, allowPrivate: allowPrivate}
	s.box, err = outbox.OpenPostgres(ctx, pool, outbox.Config{Logger: log})
	if err != nil {
		return nil, err
	}
	s.webhooks, err = outbox.Register(s.box, outbox.Kind[event]{Name: "webhook", Send: s.send, AtLeastOnce: true})
	if err != nil {
		return nil, errors.Join(err, s.box.Shutdown(ctx))
	}
	return s, nil
}

// addCustomer returns the secret with which the customer checks its webhooks.
func (s *shop) addCustomer(ctx context.Context, name, url string) (secret string, err error) {
	if name == "" {
		return "", errors.New("the customer's name is empty")
	}
	if err := checkURL(url, s.allowPrivate); err != nil {
		return "", err
	}
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	err = s.pool.QueryRow(ctx, "INSERT INTO shop_customers VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET url = $2 RETURNING secret",
		name, url, "whsec_"+base64.StdEncoding.EncodeToString(key)).Scan(&secret)
	return secret, err
}

// placeOrder returns the order's number.
func (s *shop) placeOrder(ctx context.Context, customer, item string) (int64, error) {
	e := event{Customer: customer, Item: item, Placed: time.Now().UTC()}
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		// This locks the customer's row, so its orders are enqueued in the order of their numbers.
		err := tx.QueryRow(ctx, "UPDATE shop_customers SET orders = orders + 1 WHERE name = $1 RETURNING orders", customer).Scan(&e.Order)
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, "INSERT INTO shop_orders VALUES ($1, $2, $3)", customer, e.Order, item); err != nil {
			return err
		}
		_, err = s.webhooks.EnqueueTx(ctx, tx, e, outbox.InOrder(customer))
		return err
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, fmt.Errorf("there is no customer %q: add it first", customer)
	}
	return e.Order, err
}
