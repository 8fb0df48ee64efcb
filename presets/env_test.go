package presets_test

import (
	"os"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/presets"
)

func TestCheckEnv(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	for _, c := range []struct {
		variable    string
		check       func() error
		good, wrong []string
	}{
		{"STRIPE_SECRET_KEY", presets.CheckStripeEnv,
			[]string{"sk_test_" + secret, "rk_live_" + secret, "sk_org_" + secret, "rkcs_test_" + secret},
			[]string{"pk_live_" + secret, "whsec_" + secret, secret}},
		{"TWILIO_ACCOUNT_SID", presets.CheckTwilioEnv, []string{"AC" + secret}, []string{"SK" + secret, secret}},
		{"TWILIO_AUTH_TOKEN", presets.CheckTwilioEnv,
			[]string{secret, "AC" + secret[2:], "SK" + secret[2:]}, []string{"AC" + secret, "SK" + secret}},
		{"RESEND_API_KEY", presets.CheckResendEnv, []string{"re_ab_" + secret}, []string{"whsec_" + secret}},
		{"OPENROUTER_API_KEY", presets.CheckOpenRouterEnv, []string{"sk-or-v1-" + secret}, []string{"sk-proj-" + secret}},
		{"ZENROWS_API_KEY", presets.CheckZenRowsEnv, []string{secret}, nil},
	} {
		t.Run(c.variable, func(t *testing.T) {
			t.Setenv("TWILIO_ACCOUNT_SID", "AC"+secret)
			t.Setenv("TWILIO_AUTH_TOKEN", secret)
			for _, value := range c.good {
				t.Setenv(c.variable, value)
				if err := c.check(); err != nil {
					t.Errorf("%q is refused: %v", value, err)
				}
			}
			wantProblem := func(problem string) {
				t.Helper()
				err := c.check()
				if err == nil || !strings.Contains(err.Error(), c.variable+" "+problem) || strings.Contains(err.Error(), secret[2:6]) {
					t.Errorf("%q: got %v, want that it %s, and none of the value", os.Getenv(c.variable), err, problem)
				}
			}
			good := c.good[0]
			for problem, values := range map[string][]string{
				"is blank":             {"", " \t"},
				"has whitespace":       {good + "\n", " " + good},
				"is wrapped in quot":   {`"` + good + `"`, "'" + good + "'"},
				"holds a space":        {"Bearer " + good, good + "\u200b"},
				"is of the wrong kind": c.wrong,
			} {
				for _, value := range values {
					t.Setenv(c.variable, value)
					wantProblem(problem)
				}
			}
			if err := os.Unsetenv(c.variable); err != nil {
				t.Fatal(err)
			}
			wantProblem("is not set")
		})
	}
}

func TestCheckEnvNamesEveryWrongVariable(t *testing.T) {
	t.Setenv("TWILIO_ACCOUNT_SID", "")
	t.Setenv("TWILIO_AUTH_TOKEN", "")
	const want = "holdfast: TWILIO_ACCOUNT_SID is blank\nholdfast: TWILIO_AUTH_TOKEN is blank"
	if err := presets.CheckTwilioEnv(); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
