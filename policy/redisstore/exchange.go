package redisstore

import (
	"context"
	"encoding/json"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/redact"
)

const errBadReply = redact.Plain("a reply that cannot be read")

type backend struct {
	client redis.UniversalClient
	names  names
}

// Exchange implements fleet.Backend.
func (b *backend) Exchange(ctx context.Context, req *fleet.Request) (*fleet.Reply, error) {
	keys, request := encode(b.names, req)
	var r reply
	if err := b.run(ctx, exchangeScript, keys, request, &r); err != nil {
		return nil, err
	}
	if !r.Resend && len(r.Views) != len(req.Entries) {
		return nil, errBadReply
	}
	return r.decode(), nil
}

// Take implements fleet.Backend.
func (b *backend) Take(ctx context.Context, req *fleet.LimitRequest) (*fleet.LimitReply, error) {
	keys, request := encodeLimit(b.names, req)
	var r limitReply
	if err := b.run(ctx, limitScript, keys, request, &r); err != nil {
		return nil, err
	}
	return r.decode(len(req.Wants))
}

// run runs a script whose argument and result are JSON.
func (b *backend) run(ctx context.Context, script *redis.Script, keys []string, argument, result any) error {
	encoded, err := json.Marshal(argument)
	if err != nil {
		return err
	}
	text, err := script.Run(ctx, b.client, keys, encoded).Text()
	if err != nil {
		return describe(err)
	}
	err = json.Unmarshal([]byte(text), result)
	if err != nil {
		return errBadReply
	}
	return nil
}
