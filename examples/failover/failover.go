// Package failover sends a chat completion to OpenRouter when OpenAI cannot serve it. Both
// speak the same protocol, so one SDK client does for the two.
package failover

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

// New returns the transport for an OpenAI client. key and model are OpenRouter's.
func New(key, model string, opts ...transport.Option) (*transport.Transport, error) {
	cfg := presets.OpenRouter()
	cfg.Rules.Sign = func(req *http.Request) error {
		req.Header.Set("Authorization", "Bearer "+key)
		return nil
	}
	openRouter, err := transport.New(cfg, opts...)
	if err != nil {
		return nil, err
	}
	isChat := func(req *http.Request) bool {
		return req.Method == http.MethodPost && req.URL.Path == "/v1/chat/completions"
	}
	secondary := fallback.Failover(fallback.Secondary{
		Transport:   withModel{model, openRouter},
		URL:         "https://openrouter.ai/api/v1/chat/completions",
		Match:       isChat,
		MayPayTwice: isChat,
	})
	return transport.New(presets.OpenAI(), append([]transport.Option{secondary}, opts...)...)
}

// withModel puts the secondary's name for a model in each request.
type withModel struct {
	model string
	next  http.RoundTripper
}

func (m withModel) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body == nil {
		return nil, errors.New("a completion needs a body")
	}
	defer req.Body.Close()
	fields := map[string]any{}
	decoder := json.NewDecoder(req.Body)
	decoder.UseNumber() // a seed may be too long for a float
	if err := decoder.Decode(&fields); err != nil || fields == nil {
		return nil, errors.Join(errors.New("a completion must be a JSON object"), err)
	}
	fields["model"] = m.model
	body, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	renamed := req.Clone(req.Context())
	renamed.Body, renamed.GetBody, renamed.ContentLength = io.NopCloser(bytes.NewReader(body)), nil, int64(len(body))
	return m.next.RoundTrip(renamed)
}
