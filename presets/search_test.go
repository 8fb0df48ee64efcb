package presets

import "testing"

func TestMentionsMissesNoErrorThatAParserWouldFind(t *testing.T) {
	for body, want := range map[string]bool{
		`{"error":{"code":1}}`:                        true,
		"{\n  \"error\" :\n  \"null\"\n}":             true,
		`{"type":"error"}`:                            true,
		`["error",null]`:                              true,
		`{"error":null,"choices":[{"error":{}}]}`:     true,
		`{"errors":1,"my_error":2,"error":3}`:         true,
		`{"cut short":"error"`:                        true,
		`{"error":null}`:                              false,
		"{\n  \"error\": null\n}":                     false,
		`{"text":"an \"error\": here, and an error"}`: false,
		`error`:  false,
		`"error`: false,
		``:       false,
	} {
		if got := mentions([]byte(body), "error"); got != want {
			t.Errorf("%s: got %v", body, got)
		}
	}
}

func TestMemberIsFoundOnlyAtTheTop(t *testing.T) {
	for body, want := range map[string]string{
		`{"model":"a"}`:                                  "a",
		"{\n \"model\" :\n \"a\" }":                      "a",
		`{"input":[{"model":"inner"}],"model":"a"}`:      "a",
		`{"text":"\"model\":\"quoted\" {[","model":"a"}`: "a",
		`{"text":"ends in \\","model":"a\"b"}`:           `a\"b`,
		`{"kind":"model","model":"a"}`:                   "a",
		`{"model":null,"tool":{"model":"inner"}}`:        "",
		`{"model":`: "",
		`{"model`:   "",
		`"`:         "",
	} {
		if got := member([]byte(body), "model"); string(got) != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}
