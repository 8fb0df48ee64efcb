package policy

import (
	"cmp"
	"slices"
)

// sections points at the fields by which a Period or a Route replaces parts of a Policy.
type sections struct {
	timeout **Timeout
	retry   **Retry
	breaker **Breaker
	limit   **Limit
}

// with returns p with the sections that s sets.
func (p Policy) with(s sections) Policy {
	p.Timeout, p.Retry = *cmp.Or(*s.timeout, &p.Timeout), *cmp.Or(*s.retry, &p.Retry)
	p.Breaker, p.Limit = *cmp.Or(*s.breaker, &p.Breaker), *cmp.Or(*s.limit, &p.Limit)
	return p
}

// unshare replaces each section with a copy.
func (s sections) unshare() {
	*s.timeout, *s.retry, *s.breaker, *s.limit = copyOf(*s.timeout), copyOf(*s.retry), copyOf(*s.breaker), copyOf(*s.limit)
	if retry := *s.retry; retry != nil {
		retry.Waits = slices.Clone(retry.Waits)
	}
}

func copyOf[T any](v *T) *T {
	if v == nil {
		return nil
	}
	return new(*v)
}

// validate checks those that are set. The others stand as zero sections, which are valid.
func (s sections) validate(c checker) { Policy{}.with(s).validateSections(c) }
