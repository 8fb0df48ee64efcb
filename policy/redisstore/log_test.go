package redisstore_test

import (
	"testing"

	"github.com/holdfast/holdfast/internal/testkit"
)

func TestANewProcessDoesNotLogAnOldOpeningAsAnError(t *testing.T) {
	for name, open := range map[string]func(a, b *instance){
		"the circuit": trip,
		"by hand":     func(a, _ *instance) { a.ForceOpen("") },
		"all by hand": func(a, _ *instance) { a.play("s"); a.ForceOpen() },
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := newFleet(t, rateRule)
			a, b := f.join(), f.join()
			open(a, b)
			const line = `level=ERROR msg="circuit opened"`
			testkit.Await(t, "one logs the opening", func() bool { return a.log.Count(line)+b.log.Count(line) == 1 })
			for _, looksFirst := range []bool{false, true} {
				late := f.join()
				if looksFirst {
					late.Stats()
				}
				testkit.Equal(t, "admitted", late.play("s"), 0)
				late.logged("refusing calls", 1)
				late.logged(`level=INFO msg="circuit already open"`, 1)
				late.logged("level=ERROR", 0)
			}
		})
	}
}
