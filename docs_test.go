package holdfast_test

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// readTree returns the files with the given extension, by path.
func readTree(t *testing.T, extension string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != extension {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), extension, err)
	}
	return files
}

// Each Go block in the docs is an excerpt of a source file, so it compiles.
func TestCodeInTheDocsCompiles(t *testing.T) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var source strings.Builder
	for _, text := range readTree(t, ".go") {
		source.WriteString(squeeze(text))
	}
	block := regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	for path, text := range readTree(t, ".md") {
		for _, match := range block.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(source.String(), squeeze(match[1])) {
				t.Errorf("%s: no source file holds this block:\n%s", path, match[1])
			}
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	pages := readTree(t, ".md")
	for path, text := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(match[1], filepath.Base(path)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if match[2] != "" && !slices.Contains(anchors(pages[target]), match[2]) {
				t.Errorf("%s: %s has no heading for #%s", path, target, match[2])
			}
		}
	}
}

// anchors returns the names that GitHub gives to the headings of a page.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

// Godoc is the only reference for the settings, so each must be explained there.
func TestEverySettingHasAComment(t *testing.T) {
	for path, types := range map[string][]string{
		"policy/policy.go":   {"Policy", "Timeout", "Retry", "Breaker", "Limit"},
		"transport/rules.go": {"Rules", "Quota"},
	} {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.TypeSpec)
			if !ok || !slices.Contains(types, spec.Name.Name) {
				continue
			}
			types = slices.DeleteFunc(types, func(name string) bool { return name == spec.Name.Name })
			above := "" // two neighbours may share a comment that names both
			for _, field := range spec.Type.(*ast.StructType).Fields.List {
				name := field.Names[0].Name
				if field.Doc == nil && field.Comment == nil && !strings.Contains(above, name) {
					t.Errorf("%s: %s.%s has no comment", path, spec.Name, name)
				}
				above = field.Doc.Text()
			}
		}
		if len(types) > 0 {
			t.Errorf("%s does not declare %v", path, types)
		}
	}
}
