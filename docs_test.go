package holdfast_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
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
	link := regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	for path, text := range readTree(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func TestReferenceNamesEveryField(t *testing.T) {
	reference := readTree(t, ".md")[filepath.Join("docs", "configuration.md")]
	for _, section := range []any{policy.Timeout{}, policy.Retry{}, policy.Breaker{}, policy.Limit{}, transport.Rules{}} {
		for field := range reflect.TypeOf(section).Fields() {
			if !strings.Contains(reference, "`"+field.Name+"`") {
				t.Errorf("%T.%s is missing", section, field.Name)
			}
		}
	}
}
