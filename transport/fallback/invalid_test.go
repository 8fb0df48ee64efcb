package fallback_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

func TestMistakesFailNewAndLayer(t *testing.T) {
	second := holdfasttest.Answer(200, "")
	for want, opt := range map[string]transport.Option{
		"status from 200": fallback.Fixed(0, nil, ""),
		"Transport":       fallback.Failover(fallback.Secondary{URL: thing}),
		"must be like":    fallback.Failover(fallback.Secondary{Transport: second, URL: "second.test/SECRET"}),
		"URL must be":     fallback.Failover(fallback.Secondary{Transport: second, URL: "https://a b/SECRET"}),
		"userinfo":        fallback.Failover(fallback.Secondary{Transport: second, URL: "https://SECRET@second.test"}),
		"MaxAge":          fallback.LastGood(fallback.Cache{MaxAge: 60}),
		"MaxBytes":        fallback.LastGood(fallback.Cache{MaxAge: time.Hour, MaxBytes: -1}),
		"IgnoreHeaders":   fallback.LastGood(fallback.Cache{MaxAge: time.Hour, IgnoreHeaders: []string{"cookie"}}),
	} {
		_, err := transport.New(presets.Default("x"), opt)
		_, layerErr := fallback.Layer(rig.Guard(t, plain().Policy), nil, opt)
		testkit.Equal(t, "the error of Layer", fmt.Sprint(layerErr), fmt.Sprint(err))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
