package main

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// row returns the figures that the demo printed after label.
func row(t *testing.T, output, label string) (twilioWithout, twilioWith, stripeWithout, stripeWith float64) {
	t.Helper()
	match := regexp.MustCompile(`(?m)^ *` + label + strings.Repeat(` +([\d.]+)`, 4) + `$`).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("no row %q", label)
	}
	cell := func(i int) float64 {
		n, err := strconv.ParseFloat(match[i], 64)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	return cell(1), cell(2), cell(3), cell(4)
}

func TestDemo(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	output := out.String()
	t.Log("\n" + output)

	for _, name := range []string{"Twilio", "Stripe"} {
		story := `(?s)are healthy.*go down.*` + name + ` calls wait,.*healthy again.*` + name + ` calls wait no longer`
		if !regexp.MustCompile(story).MatchString(output) {
			t.Errorf("%s's hold is missing or out of order", name)
		}
	}
	if a, b, c, d := row(t, output, "of calls made"); a == 0 || a != b || a != c || a != d {
		t.Error("the lanes did not get the same traffic")
	}
	if a, b, _, d := row(t, output, "calls lost"); b*3 > a || d != 0 {
		t.Error("want no payment lost with the kit, and at most a third as many SMS as without")
	}
	if a, b, c, d := row(t, output, "duplicate SMS or payments"); a == 0 || b != 0 || c == 0 || d != 0 {
		t.Error("want duplicates without the kit, and none with it")
	}
	for _, label := range []string{"requests to the dead vendor", "log lines"} {
		if a, b, c, d := row(t, output, label); b == 0 || b >= a || d == 0 || d >= c {
			t.Errorf("%s: want fewer with the kit, and some", label)
		}
	}
	if a, b, _, _ := row(t, output, "longest wait, seconds"); b <= a {
		t.Error("the table hides that callers wait")
	}
}
