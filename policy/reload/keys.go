package reload

import (
	"reflect"
	"regexp"
	"strings"

	"github.com/holdfast/holdfast/policy"
)

var (
	policyType = reflect.TypeFor[policy.Policy]()
	periodType = reflect.TypeFor[policy.Period]()
	routeType  = reflect.TypeFor[policy.Route]()
	wordStart  = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	separators = strings.NewReplacer("_", "", "-", "")
)

// snake turns a Go name, or a path of them, into the file's spelling.
func snake(name string) string { return strings.ToLower(wordStart.ReplaceAllString(name, "${1}_${2}")) }

// foldKey makes failure_rate, failure-rate and FailureRate one key.
func foldKey(key string) string { return strings.ToLower(separators.Replace(key)) }

func settable(section reflect.Type, field reflect.StructField) bool {
	return field.IsExported() && (section != policyType || field.Name != "Name")
}

func fieldFor(section reflect.Type, key string) (reflect.StructField, bool) {
	key = foldKey(key)
	field, ok := section.FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, key) })
	return field, ok && settable(section, field)
}

func keysOf(section reflect.Type) []string {
	var keys []string
	for field := range section.Fields() {
		if settable(section, field) {
			keys = append(keys, snake(field.Name))
		}
	}
	if section == policyType {
		keys = append(keys, forceKey)
	}
	return keys
}

// keyHint says where an unknown key belongs if it is wrongly indented, and otherwise
// suggests a spelling.
func keyHint(section reflect.Type, key string) string {
	if _, ok := fieldFor(policyType, key); ok || foldKey(key) == foldKey(forceKey) || foldKey(key) == presetKey {
		return "; it belongs directly under the guard's name"
	}
	for field := range policyType.Fields() {
		if field.Type.Kind() != reflect.Struct {
			continue
		}
		if _, ok := fieldFor(field.Type, key); ok {
			return "; it belongs under " + snake(field.Name)
		}
	}
	return hint(strings.ToLower(key), keysOf(section))
}
