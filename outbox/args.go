package outbox

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"slices"
)

// encodeArgs refuses arguments that would not reach Send as they are.
func encodeArgs[T any](args T) (string, error) {
	text, err := json.Marshal(&args)
	if err != nil {
		return "", err
	}
	back, err := decodeArgs[T](string(text))
	if err != nil {
		return "", err
	}
	if path, found := changed(reflect.ValueOf(&args).Elem(), reflect.ValueOf(&back).Elem()); found {
		return "", fmt.Errorf("args%s would not come back from JSON as it is", path)
	}
	return string(text), nil
}

// decodeArgs refuses stored arguments of which a T would lose a part. Its errors name a
// field, and quote no value.
func decodeArgs[T any](text string) (args T, err error) {
	if err := json.Unmarshal([]byte(text), &args); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return args, fmt.Errorf("its field %q does not fit a %v", wrong.Field, wrong.Type)
		}
		return args, fmt.Errorf("its arguments do not fit a %v", reflect.TypeFor[T]())
	}
	kept, err := json.Marshal(&args)
	if err != nil || string(kept) == text {
		return args, nil //nolint:nilerr // there is nothing to compare with
	}
	stored := parse([]byte(text))
	// A type may read a field under its old name. So a field is lost only if it makes no difference.
	ignored := func(object map[string]any, name string) bool {
		value := object[name]
		delete(object, name)
		without, _ := json.Marshal(stored)
		object[name] = value
		var other T
		if json.Unmarshal(without, &other) != nil {
			return false
		}
		again, _ := json.Marshal(&other)
		return bytes.Equal(again, kept)
	}
	return args, checkKept(stored, parse(kept), ignored)
}

// parse keeps the digits of numbers. text is known to be JSON.
func parse(text []byte) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&tree)
	return tree
}

// checkKept compares stored JSON with what a type has kept of it.
func checkKept(stored, kept any, ignored func(object map[string]any, name string) bool) error {
	switch stored := stored.(type) {
	case map[string]any:
		kept, _ := kept.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(stored)) {
			value, found := kept[name]
			if !found && !isEmpty(stored[name]) && ignored(stored, name) {
				return fmt.Errorf("its field %q has no place in the type of its arguments", name)
			}
			if !found {
				continue
			}
			if err := checkKept(stored[name], value, ignored); err != nil {
				return err
			}
		}
	case []any:
		kept, _ := kept.([]any)
		for i := range min(len(stored), len(kept)) {
			if err := checkKept(stored[i], kept[i], ignored); err != nil {
				return err
			}
		}
	case json.Number:
		if kept, ok := kept.(json.Number); ok && wasRounded(stored, kept) {
			return errors.New("a number in its arguments has too many digits for a float64: give its field a type of integer")
		}
	}
	return nil
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	default:
		return value == nil || value == false || value == "" || value == json.Number("0")
	}
}

// wasRounded reports whether two numbers differ, but not as float64s.
func wasRounded(a, b json.Number) bool {
	nearA, _ := a.Float64()
	nearB, _ := b.Float64()
	if a == b || nearA != nearB {
		return false
	}
	exactA, okA := new(big.Rat).SetString(string(a))
	exactB, okB := new(big.Rat).SetString(string(b))
	return okA && okB && exactA.Cmp(exactB) != 0
}

// changed returns the path to a part of a that its copy b, which has been through JSON, lacks.
// Empty is as good as nil, and a type with a form of its own in JSON is trusted with its
// unexported parts.
func changed(a, b reflect.Value) (path string, found bool) {
	ownForm := marshalsItself(a.Type()) || a.Type() == reflect.TypeFor[json.Number]()
	if ownForm && a.Kind() != reflect.Struct && a.Kind() != reflect.Pointer {
		return "", !hasNoItems(a) && !sameJSON(a, b)
	}
	switch a.Kind() {
	case reflect.Interface:
		return changedInAny(a, b)
	case reflect.Pointer:
		if a.IsNil() {
			return "", false
		}
		if b.IsNil() {
			return changed(a.Elem(), reflect.Zero(a.Type().Elem()))
		}
		return changed(a.Elem(), b.Elem())
	case reflect.Struct:
		path, found = changedField(a, b)
		return path, found || (ownForm && !sameJSON(a, b))
	case reflect.Slice, reflect.Array:
		if a.Len() != b.Len() {
			return "", a.Len() > 0
		}
		for i := range a.Len() {
			if path, found := changed(a.Index(i), b.Index(i)); found {
				return fmt.Sprintf("[%d]%s", i, path), true
			}
		}
		return "", false
	case reflect.Map:
		return changedEntry(a, b)
	case reflect.Func, reflect.Chan:
		return "", !a.IsNil()
	default:
		return "", !a.Equal(b)
	}
}

func changedField(a, b reflect.Value) (path string, found bool) {
	for i := range a.NumField() {
		field := a.Type().Field(i)
		switch {
		case field.IsExported(), field.Anonymous && promotes(field.Type):
			path, found = changed(a.Field(i), b.Field(i))
		case field.Tag.Get("json") != "-" && field.Name != "_" && !marshalsItself(a.Type()):
			path, found = "", !a.Field(i).IsZero()
		}
		if found {
			return "." + field.Name + path, true
		}
	}
	return "", false
}

func changedEntry(a, b reflect.Value) (path string, found bool) {
	if a.Len() > b.Len() {
		return "", true
	}
	for key, value := range a.Seq2() {
		other := b.MapIndex(key)
		if other.IsValid() {
			path, found = changed(value, other)
		} else {
			found = !marshalsItself(key.Type()) // a time, say, need not equal its copy
		}
		if found {
			return "[…]" + path, true
		}
	}
	return "", false
}

// changedInAny lets a value in an interface come back in JSON's own types, as 5 does in a float64.
// It is then compared with a copy of its own type.
func changedInAny(a, b reflect.Value) (path string, found bool) {
	switch {
	case a.IsNil():
		return "", false
	case !b.IsNil() && a.Elem().Type() == b.Elem().Type():
		return changed(a.Elem(), b.Elem())
	}
	text, err := json.Marshal(b.Interface())
	own := reflect.New(a.Elem().Type())
	if err != nil {
		return "", true
	}
	if err := json.Unmarshal(text, own.Interface()); err != nil {
		return "", b.IsNil() || !marshalsItself(a.Elem().Type()) // it may have no way back
	}
	return changed(a.Elem(), own.Elem())
}

// sameJSON goes by meaning. decodeArgs has already found any number that was rounded.
func sameJSON(a, b reflect.Value) bool {
	encode := func(v reflect.Value) (tree any) {
		if !v.CanInterface() {
			return nil
		}
		addressable := reflect.New(v.Type())
		addressable.Elem().Set(v)
		text, _ := json.Marshal(addressable.Interface())
		_ = json.Unmarshal(text, &tree)
		return tree
	}
	return reflect.DeepEqual(encode(a), encode(b))
}

func hasNoItems(v reflect.Value) bool {
	return (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}

func promotes(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || (t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct)
}

func marshalsItself(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// checkStorable refuses a type of which JSON would silently drop a part.
func checkStorable(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] || marshalsItself(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkStorable(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get("json") == "-" || field.Name == "_" {
				continue
			}
			if !field.IsExported() && !field.Anonymous {
				return fmt.Errorf("outbox: the field %s of %v would not be stored: export it, or tag it `json:\"-\"`", field.Name, t)
			}
			if err := checkStorable(field.Type, seen); err != nil {
				return err
			}
		}
	}
	return nil
}
