package scope

import "context"

// KeyOf returns the key that ask looks up in a context, or nil. With the private key of
// another package, a context can answer for a value without being wrapped.
func KeyOf(ask func(context.Context)) any {
	spy := &keySpy{Context: context.Background()}
	ask(spy)
	return spy.key
}

type keySpy struct {
	context.Context
	key any
}

// Err is not nil, since some keys are looked up only in a context that has ended.
func (*keySpy) Err() error { return context.Canceled }

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}
