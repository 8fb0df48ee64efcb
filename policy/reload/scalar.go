package reload

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

var (
	durationType = reflect.TypeFor[time.Duration]()
	daysType     = reflect.TypeFor[[]time.Weekday]()
	// Tools that know YAML 1.1 rewrite off as false.
	switches = map[string]bool{"true": true, "on": true, "yes": true, "false": false, "off": false, "no": false}
)

func isOff(n *yaml.Node) bool {
	on, known := switches[strings.ToLower(n.Value)]
	return known && !on
}

// setScalar sets v from n, or else says what n should have been. The field's
// type decides how the text is read, so quotes make no difference.
func setScalar(v reflect.Value, n *yaml.Node) (want string) {
	var (
		value any
		err   error
		ok    = n.Kind == yaml.ScalarNode
	)
	switch text := n.Value; {
	case v.Type() == durationType:
		want = "a duration with a unit (ms, s, m or h), such as 10s or 1m30s"
		value, err = time.ParseDuration(text)
	case v.CanInt():
		want = "a whole number"
		value, err = strconv.Atoi(text)
	case v.CanFloat():
		want = "a plain number, such as 0.5"
		value, err = strconv.ParseFloat(text, 64)
	case v.Kind() == reflect.Bool:
		want = "true or false"
		value, ok = switches[strings.ToLower(text)]
	case v.Kind() == reflect.String:
		want, value = "text", text
	default:
		return "set from Go"
	}
	if !ok || err != nil {
		return want
	}
	v.Set(reflect.ValueOf(value).Convert(v.Type()))
	return ""
}

// A week is a set of days, in the order given.
type week []time.Weekday

// add takes days and ranges of days, with commas between, and reports whether
// that is what text holds. A range may run over the weekend.
func (w *week) add(text string) bool {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, knowsFirst := weekday(from)
		last, knowsLast := weekday(to)
		if !knowsFirst || !knowsLast {
			return false
		}
		for i := range (last-first+7)%7 + 1 {
			if day := (first + i) % 7; !slices.Contains(*w, day) {
				*w = append(*w, day)
			}
		}
	}
	return true
}

// weekday takes an English name, or three or more of its first letters.
func weekday(name string) (time.Weekday, bool) {
	name = strings.ToLower(strings.TrimSpace(name))
	for day := range time.Saturday + 1 {
		if len(name) >= 3 && strings.HasPrefix(strings.ToLower(day.String()), name) {
			return day, true
		}
	}
	return 0, false
}
