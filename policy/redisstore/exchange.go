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
	argument, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	text, err := exchangeScript.Run(ctx, b.client, keys, argument).Text()
	if err != nil {
		return nil, describe(err)
	}
	var r reply
	if json.Unmarshal([]byte(text), &r) != nil || (!r.Resend && len(r.Views) != len(req.Entries)) {
		return nil, errBadReply
	}
	return r.decode(), nil
}
