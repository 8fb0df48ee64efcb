package presets_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestTheManualsTableOfPresets(t *testing.T) {
	page, err := os.ReadFile("../docs/configuration.md")
	testkit.Must(t, err)
	for _, cfg := range []transport.Config{
		presets.Default("Default"), presets.Twilio(), presets.Resend(), presets.GitHub(), presets.Slack(), presets.OpenAI(),
		presets.Anthropic(), presets.OpenRouter(), presets.ZenRows(), presets.Stripe(), presets.TwilioAlerts(), presets.OFSI(),
	} {
		row := regexp.MustCompile("(?m)^\\|[^|]*`" + cfg.Name + "`[^|]*\\| (.*?) \\| (.*?) \\| (.*?) \\|(.*)\\|").FindStringSubmatch(string(page))
		if row == nil {
			t.Errorf("%s has no row", cfg.Name)
			continue
		}
		testkit.Equal(t, cfg.Name+": Total", duration(row[1]), cfg.Timeout.Total)
		testkit.Equal(t, cfg.Name+": Hold", duration(row[2]), cfg.Retry.Hold)
		b, circuit, staysOpen := cfg.Breaker, row[3], strings.TrimSpace(row[4])
		switch {
		case b == policy.Breaker{}:
			testkit.Equal(t, cfg.Name+": circuit", circuit, "never opens")
		case b.Alert:
			testkit.Equal(t, cfg.Name+": stays open", staysOpen, fmt.Sprintf("up to %v min", b.Window.Minutes()))
		default:
			want := fmt.Sprintf("%v min", b.Reset.Minutes())
			if b.FirstReset > 0 {
				want = fmt.Sprintf("%v s, doubling to 4 s", b.FirstReset.Seconds())
			}
			testkit.Equal(t, cfg.Name+": stays open", staysOpen, want)
			testkit.Equal(t, cfg.Name+": circuit", circuit, map[bool]string{true: "one", false: "per host"}[cfg.Rules.OneCircuit])
			testkit.Equal(t, cfg.Name+": the rule", [3]any{b.FailureRate, b.MinCalls, b.Consecutive}, [3]any{0.5, 5, 0})
		}
	}
}

// duration reads "30 s" or "10 min". Anything else, such as "off", is zero.
func duration(cell string) time.Duration {
	d, _ := time.ParseDuration(strings.NewReplacer(" min", "m", " s", "s").Replace(cell))
	return d
}
