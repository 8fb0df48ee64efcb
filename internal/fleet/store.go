package fleet

import (
	"errors"
	"reflect"
)

// A Store is what users give to policy.WithStore. Its method is unexported, so that
// public documentation need not name this package. A type implements it by
// embedding a Handle.
type Store interface{ handle() *Handle }

// A Handle holds a store's Client, or the reason why it has none.
type Handle struct {
	client *Client
	err    error
}

// NewHandle returns a Handle for which ClientOf returns client and err.
func NewHandle(client *Client, err error) Handle { return Handle{client, err} }

func (h *Handle) handle() *Handle { return h }

// ClientOf returns the working part of s, or what is wrong with s.
func ClientOf(s Store) (*Client, error) {
	if s == nil {
		return nil, errors.New("holdfast: WithStore was given a nil store")
	}
	if v := reflect.ValueOf(s); (v.Kind() == reflect.Pointer && v.IsNil()) || (s.handle().client == nil && s.handle().err == nil) {
		return nil, errors.New("holdfast: the store is nil or did not come from redisstore.New")
	}
	return s.handle().client, s.handle().err
}
