// Service is an API server that calls Stripe, OpenAI and an internal stock service through one Mux.
//
//	STRIPE_SECRET_KEY=sk_test_... OPENAI_API_KEY=sk-... go run ./examples/service -model MODEL
//	curl http://127.0.0.1:8080/stock/tea
//
// The admin address serves /dashboard, /metrics and /status. With -policy, it follows a policy file.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/reload"
	"github.com/holdfast/holdfast/presets"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(policy.Redact(err))
	}
}

func run() error {
	addr := flag.String("addr", "127.0.0.1:8080", "where to serve the API")
	adminAddr := flag.String("admin", "127.0.0.1:9464", "where to serve the dashboard, metrics and status")
	stock := flag.String("stock", "127.0.0.1:8081", "the host of the stock service")
	model := flag.String("model", "", "the model that writes summaries")
	policyFile := flag.String("policy", "", "a policy file to follow")
	flag.Parse()
	if *model == "" {
		return errors.New("-model is required")
	}
	if err := errors.Join(presets.CheckStripeEnv(), presets.CheckOpenAIEnv()); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	s, err := newService(*stock, *model)
	if err != nil {
		return err
	}
	if *policyFile != "" {
		if err := (reload.Watcher{Mux: s.mux}).Watch(ctx, *policyFile); err != nil {
			return err
		}
	}
	api, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	admin, err := net.Listen("tcp", *adminAddr)
	if err != nil {
		return err
	}
	log.Printf("serving http://%s and http://%s/dashboard", api.Addr(), admin.Addr())
	return s.serve(ctx, api, admin)
}

// serve runs until ctx ends, and then until the requests under way have their answers.
func (s *service) serve(ctx context.Context, api, admin net.Listener) error {
	apiServer := &http.Server{Handler: s.api(), ReadTimeout: 10 * time.Second}
	apiServer.RegisterOnShutdown(s.mux.Shutdown)
	adminServer := &http.Server{Handler: s.admin(), ReadTimeout: 10 * time.Second}
	defer adminServer.Close()

	failed := make(chan error, 2)
	go func() { failed <- apiServer.Serve(api) }()
	go func() { failed <- adminServer.Serve(admin) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return errors.Join(err, apiServer.Shutdown(grace))
}
