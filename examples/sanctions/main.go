package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/holdfast/holdfast/presets"
)

const (
	fcdoList = "https://sanctionslist.fcdo.gov.uk/docs/UK-Sanctions-List.xml"
	// The webhook's URL is its password, and a flag would show it to ps.
	webhookEnv = "SANCTIONS_WEBHOOK_URL"
)

func main() {
	j := job{webhook: os.Getenv(webhookEnv), schedule: presets.OFSISync(), log: slog.Default()}
	flag.StringVar(&j.source, "url", fcdoList, "where to get the list, as XML")
	flag.StringVar(&j.path, "file", "", "where to keep it (required)")
	flag.BoolVar(&j.acceptShrink, "accept-shrink", false, "accept a list that has lost more than a tenth of its entries")
	flag.Parse()
	if err := j.validate(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := j.run(ctx)
	stop()
	if err != nil {
		j.log.Error("the sanctions list was not updated", "error", err)
		os.Exit(1)
	}
}

// validate finds at start-up the mistakes that would otherwise show 80 minutes later.
func (j job) validate(extra []string) error {
	switch {
	case len(extra) > 0:
		return errors.New("sanctions takes only flags")
	case j.path == "":
		return errors.New("-file is required")
	case !isWebURL(j.source):
		return errors.New("-url must be an http or https URL")
	case j.webhook != "" && !isWebURL(j.webhook):
		return errors.New(webhookEnv + " must be an http or https URL")
	}
	return nil
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}
