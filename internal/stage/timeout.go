package stage

import (
	"context"

	"github.com/holdfast/holdfast/internal/call"
)

// Timeout gives a call its total timeout, and its attempts the idle and stream timeouts. No wait
// of a later stage goes beyond the total, and each Attempt's context enforces it.
func Timeout(ctx context.Context, c Call, next Next) call.Result {
	c.total = c.totalTimeout()
	return next(ctx, c)
}

// AttemptTimeout bounds each attempt's wait for its answer.
func AttemptTimeout(ctx context.Context, c Call, next Next) call.Result {
	own := &c.Settings.Attempt
	if own.After > 0 && (c.attemptLimit == nil || own.After < c.attemptLimit.After) {
		c.attemptLimit = own
	}
	return next(ctx, c)
}

// totalTimeout returns the caller's total timeout, or else the policy's.
func (r *Record) totalTimeout() *call.Timeout {
	if total := r.Overrides.Total; total > 0 {
		return &call.Timeout{Guard: r.Guard.Name(), Kind: call.Total, After: total}
	}
	return &r.Settings.Total
}

// FirstEventLimit returns Timeout.FirstEvent if it applies to the call, or nil.
func (c *Call) FirstEventLimit() *call.Timeout {
	if c.total == nil || c.Settings.FirstEvent.After == 0 {
		return nil
	}
	return &c.Settings.FirstEvent
}
