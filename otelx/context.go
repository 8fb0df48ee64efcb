package otelx

import "context"

// afterFuncer is how package context derives from a call's context without a goroutine.
type afterFuncer interface{ AfterFunc(func()) func() bool }

// A spanContext is a tracer's context, with the AfterFunc that its wrapping hid.
type spanContext struct {
	context.Context
	afterFuncer
}

// wrap returns traced, which a tracer made from parent, with parent's AfterFunc.
func (c *spanContext) wrap(traced, parent context.Context) context.Context {
	hook, ok := parent.(afterFuncer)
	if !ok {
		return traced
	}
	*c = spanContext{traced, hook}
	return c
}
