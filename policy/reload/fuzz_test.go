package reload

import (
	"reflect"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func FuzzApply(f *testing.F) {
	f.Add(read("testdata/sample.yaml").text)
	f.Add("twilio: &a {retry: {waits: [&w 1s, *w]}}\nsearch: {<<: [*a], schedule: [{days: fri-mon}]}\n")
	f.Add("\xff\xfe{\x00}\x00")
	f.Add("%YAML 1.1\n---\n? twilio\n: breaker:\n    warning: |\n      text\n...\n")
	f.Add("twilio: {force_open: [a, b]}\nsearch: {force_open: yes}")
	w := Watcher{Logger: testkit.Quiet}
	f.Fuzz(func(t *testing.T, text string) {
		presets := []policy.Policy{presets.Twilio().Policy, presets.Default("search").Policy}
		var guards []*policy.Guard
		for _, p := range presets {
			g, err := policy.NewGuard(p, policy.WithLogger(testkit.Quiet))
			if err != nil {
				t.Fatal(err)
			}
			guards = append(guards, g)
		}
		err := w.apply(t.Context(), []file{{path: "p", text: text}}, guards)
		if err == nil {
			err = w.apply(t.Context(), []file{{text: "{}"}}, guards)
			if err != nil {
				t.Fatal(err)
			}
		} else {
			lines := strings.Split(err.Error(), "\n")
			for i, line := range lines {
				if !strings.HasPrefix(line, "holdfast: p: ") || len(line) > 1500 || i > maxMistakes {
					t.Fatalf("line %d of the error is %q", i, line)
				}
			}
		}
		for i, g := range guards {
			if !reflect.DeepEqual(g.Policy(), presets[i]) {
				t.Fatalf("after %v the policy is %+v", err, g.Policy())
			}
		}
	})
}
