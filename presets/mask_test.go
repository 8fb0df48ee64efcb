package presets_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// In want, * stands for the mask.
var maskCases = []struct {
	preset     func() transport.Config
	path, want string
}{
	{presets.Twilio, "/2010-04-01/Accounts/AC0123abcd/Messages.json", "/2010-04-01/Accounts/*/Messages.json"},
	{presets.Twilio, "/2010-04-01/Accounts//Messages/SM0123.json", "/2010-04-01/Accounts//Messages/*"},
	{presets.Twilio, "/v2/PhoneNumbers/+15551234567", "/v2/PhoneNumbers/*"},
	{presets.Twilio, "/v1/Users/alice/Conversations/DivorceCase", "/v1/Users/*/Conversations/*"},
	{presets.Twilio, "/v1/Users/acme/alice/Conversations", "/v1/Users/*/*/Conversations"},
	{presets.Twilio, "/v1/Archives/2024-02-29", "/v1/Archives/*"},
	{presets.TwilioAlerts, "/v1/a2p/BrandRegistrations/BN01", "/v1/a2p/BrandRegistrations/*"},
	{presets.Stripe, "/v1/customers/cus_abcdefghijklmn/sources", "/v1/customers/*/sources"},
	{presets.Stripe, "/v1/coupons/friends-and-family", "/v1/coupons/*"},
	{presets.Stripe, "/v1/payment_intents/search", "/v1/payment_intents/search"},
	{presets.Stripe, "/v1/checkout/sessions/cs_test_a1/line_items", "/v1/checkout/sessions/*/line_items"},
	{presets.Resend, "/contacts/ann@mail.test/topics", "/contacts/*/topics"},
	{presets.Resend, "/templates/overdue/publish", "/templates/*/publish"},
	{presets.Resend, "/emails/batch", "/emails/batch"},
	{presets.OpenRouter, "/api/v1/chat/completions", "/api/v1/chat/completions"},
	{presets.OpenRouter, "/api/v1/vault/secrets/payroll", "/api/v1/vault/secrets/*"},
	{presets.ZenRows, "/v1/", "/v1/"},
	{presets.ZenRows, "alice/.json", "*/*"},
	{presets.ZenRows, "", ""},
}

func TestPathsAreMasked(t *testing.T) {
	for _, c := range maskCases {
		mask, want := c.preset().Rules.MaskPath, strings.ReplaceAll(c.want, "*", "REDACTED")
		if got := mask(c.path); got != want {
			t.Errorf("MaskPath(%q) = %q, want %q", c.path, got, want)
		}
		if want == c.path && testing.AllocsPerRun(10, func() { mask(c.path) }) != 0 {
			t.Errorf("MaskPath(%q) allocates, with nothing to mask", c.path)
		}
	}
}

func FuzzMaskPath(f *testing.F) {
	for _, c := range maskCases {
		f.Add(c.path, uint(3))
	}
	mask := presets.Twilio().Rules.MaskPath
	f.Fuzz(func(t *testing.T, path string, at uint) {
		// Each segment is kept or masked whole, as it would be alone.
		segments := strings.Split(path, "/")
		want := make([]string, len(segments))
		for i, segment := range segments {
			if want[i] = mask(segment); want[i] != segment && want[i] != "REDACTED" {
				t.Fatalf("MaskPath(%q) = %q", segment, want[i])
			}
		}
		if got := strings.Split(mask(path), "/"); !slices.Equal(got, want) {
			t.Errorf("MaskPath(%q) has the segments %q, want %q", path, got, want)
		}
		// A name does not survive, wherever it is put.
		at %= uint(len(path) + 1)
		if got := mask(path[:at] + "alice" + path[at:]); strings.Contains(got, "alice") {
			t.Errorf("a name at %d in %q survives: %q", at, path, got)
		}
	})
}

func BenchmarkMaskPath(b *testing.B) {
	mask := presets.Twilio().Rules.MaskPath
	b.ReportAllocs()
	for b.Loop() {
		mask(maskCases[0].path)
	}
}
