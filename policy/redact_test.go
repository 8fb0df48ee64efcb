package policy_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
)

func ExampleRedact() {
	refusal := &policy.OpenError{Name: "chat"}
	var err error = &url.Error{Op: "Post", URL: "https://chat.test/hooks/swordfish?key=hunter2", Err: refusal}
	fmt.Println(policy.Redact(err))
	// Output: Post "https://chat.test/hooks/REDACTED?key=REDACTED": holdfast: "chat": circuit open
}

func TestRedactCleansEveryFormOfAClientsError(t *testing.T) {
	client := &http.Client{Transport: holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		if req.URL.Path == "/moved" {
			return testkit.Reply(302, "", "Location", "/%zz/secret"), nil
		}
		return nil, &policy.OpenError{Name: "x"}
	})}
	for _, target := range []string{
		"https://secret:secret@a.test/v1/secret?key=secret#secret",
		"https://a.test/bot1:secret/sendMessage",
		`https://a.test/?q=a "b" secret&key=secret`,
		"https://a.test/?secret",
		"https://ann:secret/secret@a.test/",
		"https://secret:123/secret@a.test/",
		"https://ann:x@secret#secret@a.test/",
		"https://secret?secret=1@a.test/",
		"https://a.test&key=secret",
		"https://a.test;password=secret",
		"https://a.test/%zz?key=secret",
		"https://a.test/secret\n",
		"https://a.test/moved",
		"a.test/secret",
		"secret:secret@a.test",
	} {
		_, _, cause := testkit.Fetch(t.Context(), client, "GET", target, "")
		for _, err := range []error{cause, fmt.Errorf("sdk: %w", cause), errors.New(cause.Error()), errors.Join(cause, cause)} {
			clean := policy.Redact(err)
			if text := fmt.Sprintf("%v %+v %#v", clean, clean, clean); strings.Contains(text, "secret") {
				t.Errorf("%q gave %s", target, clean)
			}
			_, was := errors.AsType[*url.Error](err)
			_, is := errors.AsType[*url.Error](clean)
			if is != was || !errors.Is(clean, err) || policy.NotSent(clean) != policy.NotSent(err) {
				t.Errorf("%v no longer matches what it did", clean)
			}
		}
	}
}

func TestRedactChangesOnlyURLs(t *testing.T) {
	for text, want := range map[string]string{
		`cannot parse "x" as a date: a/b?c=d`:                    `cannot parse "x" as a date: a/b?c=d`,
		`POST "https://a.test/v1/users/ann": 400 Bad Request`:    `POST "https://a.test/v1/users/*": 400 Bad Request`,
		`giving up (https://a.test/v1?k=s), then redis://:s@b`:   `giving up (https://a.test/v1?k=*), then redis://b`,
		`{"url":"https://a.test/s?a=1\u0026b=2","code":7}`:       `{"url":"https://a.test/*?a=*&b=*","code":7}`,
		`no https://a.test/users/ann@b.test`:                     `no https://a.test/users/*`,
		`parse "https://u:%pw@a.test": invalid URL escape "%pw"`: `parse "*": invalid URL escape "*"`,
		`cut short: Get "https://a.test/v1/s`:                    `cut short: Get "https://a.test/v1/*`,
	} {
		want = strings.ReplaceAll(want, "*", "REDACTED")
		if got := policy.Redact(errors.New(text)).Error(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if err := policy.Redact(nil); err != nil {
		t.Errorf("nil became %v", err)
	}
}
