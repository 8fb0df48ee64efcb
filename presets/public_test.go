package presets_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit"
)

// Each of these files could be copied into a user's own package, with search.go and models.go.
func TestPresetsNeedOnlyThePublicAPI(t *testing.T) {
	for _, name := range []string{"openai.go", "anthropic.go", "github.go", "slack.go", "models.go", "search.go"} {
		if private := privateNames(t, name); len(private) > 0 {
			t.Errorf("%s uses %v", name, private)
		}
	}
	if len(privateNames(t, "stripe.go")) == 0 {
		t.Error("the check missed the helpers that stripe.go uses")
	}
}

// privateNames returns the internal packages that a file imports, and the unexported names
// that it takes from other files.
func privateNames(t *testing.T, name string) (private []string) {
	file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
	testkit.Must(t, err)
	imported := map[string]bool{}
	for _, shared := range []string{"mentions", "member", "parameter", "modelVendor", "errorTable", "unnamed", "isPostTo", "hasKey"} {
		imported[shared] = true
	}
	for _, spec := range file.Imports {
		pkg, _ := strconv.Unquote(spec.Path.Value)
		if imported[path.Base(pkg)] = true; strings.Contains(pkg, "/internal") {
			private = append(private, pkg)
		}
	}
	for _, id := range file.Unresolved {
		if !ast.IsExported(id.Name) && !imported[id.Name] && types.Universe.Lookup(id.Name) == nil {
			private = append(private, id.Name)
		}
	}
	return private
}
