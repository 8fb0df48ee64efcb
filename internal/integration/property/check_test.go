package property_test

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// check tests prop on fake time, with 500 inputs from a fixed seed. The flags
// -rapid.seed and -rapid.checks choose others.
func check(t *testing.T, prop func(*rapid.T)) {
	t.Helper()
	defaults := map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, prop) })
}
