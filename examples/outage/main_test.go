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

	story := `(?s)Shortened.*are healthy.*go down.*circuit OPEN.*HALF_OPEN.*healthy again.*circuit CLOSED`
	if !regexp.MustCompile(story).MatchString(output) {
		t.Error("the transitions are missing or out of order")
	}
	if a, b, c, d := row(t, output, "calls"); a == 0 || a != b || a != c || a != d {
		t.Error("the lanes did not get the same traffic")
	}
	for _, label := range []string{"requests to the dead vendor", "seconds that callers waited", "log lines"} {
		if a, b, c, d := row(t, output, label); b == 0 || b >= a || d == 0 || d >= c {
			t.Errorf("%s: want fewer with the kit, and some", label)
		}
	}
	if a, b, c, d := row(t, output, "duplicate SMS or payments"); a == 0 || b != 0 || c == 0 || d != 0 {
		t.Error("want duplicates without the kit, and none with it")
	}
	if _, twilio, _, stripe := row(t, output, "known unsent, safe to queue"); twilio == 0 || stripe != 0 {
		t.Error("want refusals from Twilio's circuit only")
	}
}
