// Package tokens gives a transport its tokens from golang.org/x/oauth2.
package tokens

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// ErrRefused says that the token endpoint turned the grant down, so a person must act.
var ErrRefused = errors.New("the grant was refused")

// A Source makes a TokenSource that has no access token yet. refresh is the latest refresh token.
type Source = func(ctx context.Context, refresh string) oauth2.TokenSource

// New returns a transport for the API at origin, on behalf of one user.
func New(origin string, conf *oauth2.Config, refreshToken string, opts ...transport.Option) (*transport.Transport, error) {
	fetch := Fetch(refreshToken, func(ctx context.Context, refresh string) oauth2.TokenSource {
		return conf.TokenSource(ctx, &oauth2.Token{RefreshToken: refresh})
	})
	sign, err := transport.Bearer(fetch, origin)
	if err != nil {
		return nil, err
	}
	cfg := presets.Default("api")
	cfg.Rules.Sign = sign
	return transport.New(cfg, opts...)
}

// Fetch asks a new source each time, since an old one would hand back the token that the API
// has just refused. refreshToken is empty for a grant that has none.
func Fetch(refreshToken string, source Source) transport.TokenFunc {
	var refresh atomic.Value
	refresh.Store(refreshToken)
	return func(ctx context.Context) (string, time.Time, error) {
		token, err := source(ctx, refresh.Load().(string)).Token()
		if err != nil {
			return "", time.Time{}, classify(err)
		}
		refresh.Store(token.RefreshToken)
		return token.AccessToken, token.Expiry, nil
	}
}

// classify marks what may pass. It drops the endpoint's own words, which can quote a token.
func classify(err error) error {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered {
		return policy.Retryable(err)
	}
	status := answer.Response.StatusCode
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		answer.ErrorCode == "temporarily_unavailable" {
		return policy.Retryable(fmt.Errorf("the token endpoint answered %d", status))
	}
	return fmt.Errorf("%w: status %d, code %.40q", ErrRefused, status, answer.ErrorCode)
}
