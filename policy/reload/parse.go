package reload

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

// maxDepth is far beyond what a policy needs.
const maxDepth = 32

// parse returns the mapping of names in text, or nil if there is none. Aliases
// stay unexpanded.
func parse(r *report, text string) *yaml.Node {
	loader, err := yaml.NewLoader(strings.NewReader(text), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	var root *yaml.Node
	for err == nil {
		var document yaml.Node
		err = loader.Load(&document)
		if err != nil || len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			r.add(document.Line, "a second document begins here; put all entries in one, with no --- between them")
			return nil
		}
		root = document.Content[0]
	}
	switch {
	case !errors.Is(err, io.EOF):
		reportSyntax(r, text, err)
	case root == nil:
		r.add(0, "the file is empty or all comments; to override nothing, write {}")
	case root.Kind != yaml.MappingNode:
		// It is not quoted: this may be the wrong file, and a secret one.
		r.add(root.Line, "the file must hold names of guards, each followed by a colon and its settings")
	default:
		return root
	}
	return nil
}

func reportSyntax(r *report, text string, err error) {
	e, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		r.add(0, "not valid YAML: %.100s", err)
		return
	}
	line, cause := e.Mark.Line, fmt.Sprintf("%.100s", e.Message)
	switch {
	case e.Stage == yaml.ReaderStage:
		line = 1 + strings.Count(text[:min(e.Mark.Index, len(text))], "\n")
		cause += "; save the file as UTF-8 text"
	case strings.HasPrefix(cause, "unknown anchor"):
		cause = "unknown anchor; quote a value that begins with *" // its name may be a password
	case strings.Contains(cause, "cannot start any token"):
		cause += "; indent with spaces, not tabs, remove any ``` fence, and quote a value that begins with a symbol"
	case e.ContextMark.Line > 0 && e.ContextMark.Line != line:
		cause += fmt.Sprintf(" (%s that begins on line %d)", e.ContextMsg, e.ContextMark.Line)
	}
	if before, _, found := strings.Cut(text, ":\u00a0"); found {
		cause += fmt.Sprintf("; retype the no-break space on line %d as a plain one", 1+strings.Count(before, "\n"))
	}
	r.add(line, "not valid YAML: %s", cause)
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
