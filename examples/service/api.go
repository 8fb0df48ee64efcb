package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/stripe/stripe-go/v85"

	"github.com/holdfast/holdfast/transport"
)

// budget is how long a request may take. The kit fits its retries and waits into it.
const budget = 2 * time.Second

func (s *service) api() http.Handler {
	routes := http.NewServeMux()
	routes.Handle("POST /orders/{order}/payment", handler(s.pay))
	routes.Handle("POST /summaries/{product}", handler(s.summarise))
	routes.Handle("GET /stock/{product}", handler(s.stock))
	return routes
}

// A handler returns what to answer as JSON, or the error of an outbound call.
type handler func(ctx context.Context, r *http.Request) (any, error)

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), budget)
	defer cancel()
	answer, err := h(ctx, r)
	if err != nil {
		status, retryAfter := transport.StatusFor(err)
		if retryAfter > 0 {
			w.Header().Set("Retry-After", fmt.Sprint(int(retryAfter.Seconds())))
		}
		http.Error(w, http.StatusText(status), status) // err may quote a URL
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // it fails only if the caller has gone
}

func (s *service) pay(ctx context.Context, r *http.Request) (any, error) {
	params := &stripe.PaymentIntentCreateParams{Amount: stripe.Int64(500), Currency: stripe.String("gbp")}
	params.SetIdempotencyKey("payment-" + url.PathEscape(r.PathValue("order"))) // so our caller may try again after a 504
	intent, err := s.stripe.V1PaymentIntents.Create(ctx, params)
	if err != nil {
		return nil, err
	}
	return map[string]string{"payment": intent.ID}, nil
}

func (s *service) summarise(ctx context.Context, r *http.Request) (any, error) {
	answer, err := s.openai.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{
		Model:    s.model,
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Describe in ten words: " + r.PathValue("product"))},
	})
	if err != nil {
		return nil, err
	}
	if len(answer.Choices) == 0 {
		return nil, errors.New("the answer has no choices")
	}
	return map[string]string{"summary": answer.Choices[0].Message.Content}, nil
}

func (s *service) stock(ctx context.Context, r *http.Request) (any, error) {
	address := url.URL{Scheme: "http", Host: s.stockHost, Path: "/stock", RawQuery: url.Values{"product": {r.PathValue("product")}}.Encode()}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	resp, err := s.mux.Client().Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, errors.New("the stock service answered " + resp.Status)
	}
	var stock struct {
		Count int `json:"count"`
	}
	err = json.NewDecoder(resp.Body).Decode(&stock)
	return stock, err
}
