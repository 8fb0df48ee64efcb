package presets

import (
	"strings"

	"github.com/holdfast/holdfast/transport"
)

// vendorHosts has the hosts that each vendor's Go SDK calls, or else its documented ones.
var vendorHosts = []struct {
	preset func() transport.Config
	hosts  []string
}{
	{Anthropic, []string{"api.anthropic.com"}},
	{GitHub, append(under("github.com", "api codeload uploads"), under("githubusercontent.com", "objects raw release-assets")...)},
	{OFSI, []string{"sanctionslist.fcdo.gov.uk"}},
	{OpenAI, under("openai.com", "api mtls.api ae.api au.api eu.api in.api jp.api us.api")},
	{OpenRouter, append(under("openrouter.ai", "eu us"), "openrouter.ai")},
	{Resend, []string{"api.resend.com"}},
	{Slack, append(under("slack.com", "files hooks"), "slack.com")},
	{Stripe, under("stripe.com", "api connect files meter-events")},
	{Twilio, under("twilio.com", `accounts api bulkexports chat content conversations events flex-api frontline-api
		iam insights intelligence ip-messaging knowledge lookups marketplace memory messaging monitor notify numbers oauth
		preview-iam pricing proxy routes serverless studio supersim sync taskrouter trunking trusthub verify video voice wireless`)},
	{ZenRows, []string{zenRowsHost}},
}

func under(domain, labels string) (hosts []string) {
	for label := range strings.FieldsSeq(labels) {
		hosts = append(hosts, label+"."+domain)
	}
	return hosts
}

// ByHost returns one RoundTripper for a whole program. Each vendor's own hosts get its preset, and
// all others share a [Default] that is named "Default". opts apply to them all.
//
// Hosts match exactly. Add any other that a vendor serves you from, such as a Twilio region, an Azure
// OpenAI resource or a GitHub Enterprise Server, with [transport.Mux.Handle]. Default ends a call
// after 30 s, so observe first: a long download from some other host may work today.
func ByHost(opts ...transport.Option) (*transport.Mux, error) {
	mux, err := transport.NewMux(Default("Default"), opts...)
	if err != nil {
		return nil, err
	}
	for _, v := range vendorHosts {
		if err := mux.Handle(v.preset(), v.hosts); err != nil {
			return nil, err
		}
	}
	return mux, nil
}
