// Package invalid collects what is wrong with a configuration into one error.
package invalid

import (
	"fmt"
	"strings"
)

// A Field is one wrong field.
type Field struct {
	Path    string // as in Go, such as Breaker.FailureRate
	Problem string
}

// An Error lists every wrong field of one policy.
type Error struct {
	Name   string
	Fields []Field
}

// Add notes a problem with the field at path.
func (e *Error) Add(path, format string, args ...any) {
	e.Fields = append(e.Fields, Field{Path: path, Problem: fmt.Sprintf(format, args...)})
}

// Err returns e, or nil if nothing is wrong.
func (e *Error) Err() error {
	if len(e.Fields) == 0 {
		return nil
	}
	return e
}

func (e *Error) Error() string {
	problems := make([]string, len(e.Fields))
	for i, f := range e.Fields {
		problems[i] = f.Path + " " + f.Problem
	}
	return fmt.Sprintf("holdfast: invalid policy %.64q: %s", e.Name, strings.Join(problems, "; "))
}
