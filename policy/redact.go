package policy

import "github.com/holdfast/holdfast/internal/redact"

// Redact returns err with a text that is fit for a log. [net/http.Client] quotes the
// whole URL in its errors, and SDKs pass that on, wrapped or as text. Each URL loses
// its userinfo, query values and fragment, and the segments of its path that are not
// common API words. Host names stay, and so does other text, such as a response that
// an SDK quotes.
//
// The result unwraps to err, so errors.Is, errors.As and [NotSent] work as before,
// and what errors.As finds is not cleaned. Redact(nil) is nil.
func Redact(err error) error {
	if err == nil {
		return nil
	}
	return redact.Error(redact.Text(err.Error()), err)
}
