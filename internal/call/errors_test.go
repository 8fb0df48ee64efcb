package call

import (
	"errors"
	"testing"
)

// A loop that joins each error to the ones before nests them. Looking at each level twice
// would never end.
func TestNotSentOfDeeplyJoinedErrors(t *testing.T) {
	all := ErrOpen
	for range 200 {
		all = errors.Join(all, ErrHeld)
	}
	if !NotSent(all) || NotSent(errors.Join(all, errors.New("other"))) {
		t.Error("joined errors are unsent if all are, and only then")
	}
}
