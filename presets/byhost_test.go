package presets_test

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy/reload"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport/dashboard"
)

func ExampleByHost() {
	ctx, admin := context.Background(), http.NewServeMux()
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: admin, ReadTimeout: time.Minute}
	run := func() error {
		mux, err := presets.ByHost(otelx.Instrument())
		if err != nil {
			return err
		}
		if err := (reload.Watcher{Mux: mux}).Watch(ctx, "holdfast.yaml"); err != nil {
			return err // without the file, the guards would act
		}
		http.DefaultTransport = mux
		admin.Handle("/dashboard", dashboard.Handler(nil, dashboard.WithMux(mux)))

		server.RegisterOnShutdown(mux.Shutdown)
		return server.ListenAndServe()
	}
	log.Print(run())
}
