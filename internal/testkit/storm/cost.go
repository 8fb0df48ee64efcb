package storm

import "time"

// A Cost is what a storm did to the callers and the vendor.
type Cost struct {
	Calls int
	Lost  int
	// Reset is those of the lost that came while a circuit may have been open as the preset
	// requires: after a long outage of theirs, or one that the very first calls met.
	Reset int
	// Bystanders is those of the lost that no fault could have hit.
	Bystanders int
	Wasted     int // requests that did not bring a call its success
	Duplicates int // writes that took effect twice, or were sent again while the first might still land
	Waited     time.Duration
}

// Add adds other to c.
func (c *Cost) Add(other Cost) {
	c.Calls += other.Calls
	c.Lost += other.Lost
	c.Reset += other.Reset
	c.Bystanders += other.Bystanders
	c.Wasted += other.Wasted
	c.Duplicates += other.Duplicates
	c.Waited += other.Waited
}

// Harm says how c is worse than the cost of the same storm with no library, or returns "".
func (c Cost) Harm(bare Cost) string {
	const few = 3
	switch {
	case c.Duplicates > 0:
		return "it duplicates writes"
	case c.Bystanders > few+c.Calls/500:
		return "it loses calls that no fault hit"
	case c.Lost-c.Reset > few+bare.Lost+bare.Lost/10:
		return "it loses more calls"
	case c.Wasted > few+10*bare.Wasted+min(200*bare.Wasted, 200):
		return "it floods the vendor"
	default:
		return ""
	}
}
