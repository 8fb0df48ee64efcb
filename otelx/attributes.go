package otelx

import (
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/call"
)

const (
	nameKey       = attribute.Key("holdfast.name")
	circuitKey    = attribute.Key("holdfast.circuit")
	resendKey     = attribute.Key("holdfast.resend_count")
	waitKey       = attribute.Key("holdfast.wait")
	observedKey   = attribute.Key("holdfast.observed")
	stopKey       = attribute.Key("holdfast.stop")
	waitReasonKey = attribute.Key("holdfast.wait.reason")
	hedgeKey      = attribute.Key("holdfast.hedge")
	cancelledKey  = attribute.Key("holdfast.cancelled")
	outcomeKey    = attribute.Key("holdfast.outcome")
	stateKey      = attribute.Key("holdfast.state")
	sharingKey    = attribute.Key("holdfast.sharing")

	// other stands for the values past a bound, as in the conventions.
	other = "_OTHER"
	// maxLabels is how many hosts, or circuits, get metrics under their own names.
	maxLabels = 64
	// maxTextBytes bounds an attribute's value.
	maxTextBytes = 2048
)

// text returns s as an attribute that is safe to export: one value that is not
// UTF-8 makes OTLP drop its whole batch.
func text(key attribute.Key, s string) attribute.KeyValue { return key.String(clean(s)) }

func clean(s string) string {
	if len(s) > maxTextBytes {
		s = s[:maxTextBytes] + "…"
	}
	if utf8.ValidString(s) {
		return s // checking is much faster than ToValidUTF8
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

// appendAttempt adds the attributes of a, except the guard's name. resend is the key for
// the number of earlier attempts.
func appendAttempt(attrs []attribute.KeyValue, a *call.Info, resend attribute.Key) []attribute.KeyValue {
	if a.Circuit != "" {
		attrs = append(attrs, text(circuitKey, a.Circuit))
	}
	if a.Resend > 0 {
		attrs = append(attrs, resend.Int(a.Resend))
	}
	if a.Wait > 0 {
		attrs = append(attrs, waitKey.Float64(a.Wait.Seconds()))
	}
	if a.Observed {
		attrs = append(attrs, observedKey.Bool(true))
	}
	if a.Hedge {
		attrs = append(attrs, hedgeKey.Bool(true))
	}
	return attrs
}

// labels are the values that have metric series of their own. None is ever evicted,
// since that would let the number of series grow without bound.
type labels map[string]struct{}

// admit reports whether value is in l, adding it first if l has fewer than limit.
func (l *labels) admit(value string, limit int) bool {
	if _, ok := (*l)[value]; ok || len(*l) >= limit {
		return ok
	}
	if *l == nil {
		*l = labels{}
	}
	(*l)[value] = struct{}{}
	return true
}
