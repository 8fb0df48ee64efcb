package dashboard_test

import (
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/dashboard"
)

func ExampleHandler() {
	twilio, err := transport.New(presets.Twilio())
	if err != nil {
		log.Fatal(err)
	}
	job, err := policy.NewGuard(presets.OFSISync())
	if err != nil {
		log.Fatal(err)
	}

	admin := http.NewServeMux()
	admin.Handle("/debug/holdfast", dashboard.Handler([]*policy.Guard{twilio.Guard(), job}))

	answer := httptest.NewRecorder()
	admin.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/debug/holdfast?get=stats", nil))
	var stats []policy.Stats
	if err := json.NewDecoder(answer.Body).Decode(&stats); err != nil {
		log.Fatal(err)
	}
	for _, s := range stats {
		fmt.Println(s.Name, s.State)
	}
	// Output:
	// Twilio CLOSED
	// OFSISync CLOSED
}

func ExampleWithControls() {
	twilio, err := transport.New(presets.Twilio())
	if err != nil {
		log.Fatal(err)
	}
	guards := []*policy.Guard{twilio.Guard()}

	// A proxy in front asks for the login; only one password may use the buttons.
	secret := []byte(os.Getenv("ONCALL_PASSWORD"))
	page := dashboard.Handler(guards, dashboard.WithControls(func(r *http.Request) (who string, ok bool) {
		user, password, _ := r.BasicAuth()
		return user, len(secret) > 0 && subtle.ConstantTimeCompare([]byte(password), secret) == 1
	}))

	answer := httptest.NewRecorder()
	page.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/", nil))
	fmt.Print(answer.Code, " ", answer.Body)
	// Output: 403 not authorised
}
