package dashboard

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
)

// press posts a control and returns the status. header is a list of names and values.
func press(h http.Handler, action, target string, header ...string) int {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(url.Values{"action": {action}, "target": {target}}.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return serve(h, r).Code
}

func TestReadOnlyWithoutAnAuthorisationFunction(t *testing.T) {
	g := crowd(t, 1)
	for _, opt := range []Option{nil, WithControls(nil)} {
		h := Handler([]*policy.Guard{g}, opt)
		v := poll(t, h, "")
		testkit.Equal(t, "controls", v.Controls, false)
		testkit.Equal(t, "status", press(h, "force-open", v.Cards[0].ID), http.StatusMethodNotAllowed)
	}
	testkit.Equal(t, "state", g.Stats().State, policy.Closed)
}

func TestControlsActOnOneCircuitAndAreLogged(t *testing.T) {
	for _, key := range []string{"", "a.b/c?d=e&f", "line\nbreak", "\xff\xfe", strings.Repeat("é", 200), strings.Repeat("k", 260)} {
		var log testkit.Log
		g := crowd(t, 1)
		callOn(g, key, errDown)
		h := Handler([]*policy.Guard{g}, allowAna, WithLogger(log.Logger()))
		id := poll(t, h, "").Cards[0].ID
		for _, step := range [][2]string{{"force-closed", "forced-closed"}, {"force-open", "open"}, {"release", "closed"}} {
			testkit.Equal(t, "status", press(h, step[0], id), http.StatusOK)
			cards := poll(t, h, "").Cards
			testkit.Equal(t, "circuits", len(cards), 2)
			for _, c := range cards {
				testkit.Equal(t, c.Key+" after "+step[0], c.Condition, map[bool]string{true: step[1], false: "closed"}[c.ID == id])
			}
			testkit.Equal(t, "logged", log.Count(`control used" who=ana remote=192.0.2.1:1234 action=`+step[0]+" name=Crawler all_circuits=false"), 1)
		}
		testkit.Equal(t, "lines in the log", log.Count("\n"), 3)
	}
}

func TestControlOfAWholeGuardReachesFutureCircuits(t *testing.T) {
	first, second := crowd(t, 0), crowd(t, 0)
	h := Handler([]*policy.Guard{first, second}, allowAna, WithLogger(testkit.Quiet))
	namesake := poll(t, h, "").Cards[1]
	testkit.Equal(t, "name", namesake.Name, "Crawler #2")
	press(h, "force-open", namesake.GuardID)
	top := poll(t, h, "").Cards[0]
	testkit.Equal(t, "shown as forced open before any call", top.Name == namesake.Name && strings.HasPrefix(glance(top), "open | Forced"), true)
	callOn(first, "new", nil)
	callOn(second, "new", nil)
	testkit.Equal(t, "refused by the first", first.Stats().Rejects, 0)
	testkit.Equal(t, "refused by the second", second.Stats().Rejects, 1)
}

func TestTargetsOutliveAChangeInTheListOfGuards(t *testing.T) {
	a, b := rig.Guard(t, policy.Policy{Name: "A"}), rig.Guard(t, policy.Policy{Name: "B"})
	id := poll(t, Handler([]*policy.Guard{a, b}), "").Cards[0].GuardID
	press(Handler([]*policy.Guard{b, a}, allowAna, WithLogger(testkit.Quiet)), "force-open", id)
	testkit.Equal(t, "A", a.Stats().State, policy.Open)
	testkit.Equal(t, "B", b.Stats().State, policy.Closed)
}

func TestDeniedControlsChangeNothing(t *testing.T) {
	var log testkit.Log
	g := crowd(t, 1)
	h := Handler([]*policy.Guard{g}, WithLogger(log.Logger()), WithControls(func(r *http.Request) (string, bool) {
		return r.Header.Get("User"), r.Header.Get("User") != "guest"
	}))
	c := poll(t, h, "").Cards[0]
	testkit.Equal(t, "unauthorised", press(h, "force-open", c.ID, "User", "guest"), http.StatusForbidden)
	testkit.Equal(t, "cross-site", press(h, "force-open", c.ID, "Sec-Fetch-Site", "cross-site"), http.StatusForbidden)
	testkit.Equal(t, "another origin", press(h, "force-open", c.ID, "Origin", "https://other.test"), http.StatusForbidden)
	testkit.Equal(t, "unknown action", press(h, "open", c.ID), http.StatusBadRequest)
	testkit.Equal(t, "huge form", press(h, "force-open", strings.Repeat("a", maxFormBytes)), http.StatusBadRequest)
	for _, target := range []string{"", "nobody", c.GuardID + ".", c.GuardID + ".bmV3", c.GuardID + ".!"} {
		testkit.Equal(t, "target "+target, press(h, "force-open", target), http.StatusNotFound)
	}
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodOptions} {
		serve(h, httptest.NewRequest(method, "/?action=force-open&target="+c.ID, nil))
	}
	testkit.Equal(t, "state", g.Stats().State, policy.Closed)
	testkit.Equal(t, "circuits", len(g.Stats().Circuits), 1)
	testkit.Equal(t, "denials logged", log.Count("control denied"), 10)
	testkit.Equal(t, "the guest is named", log.Count("who=guest"), 1)
}

func TestDenialsCannotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testkit.Log
		h := Handler([]*policy.Guard{crowd(t, 1)}, allowAna, WithLogger(log.Logger()))
		for range 1000 {
			press(h, "release", "nobody")
		}
		testkit.Equal(t, "denials logged", log.Count("control denied"), 10)
		press(h, "release", poll(t, h, "").Cards[0].ID)
		testkit.Equal(t, "uses logged during the flood", log.Count("control used"), 1)
		time.Sleep(10 * time.Second)
		press(h, "release", "nobody")
		testkit.Equal(t, "the rest are counted", log.Count("unlogged=990"), 1)
	})
}

func TestLongNameIsCutInTheLog(t *testing.T) {
	var log testkit.Log
	press(Handler(nil, WithLogger(log.Logger()), WithControls(func(*http.Request) (string, bool) {
		return strings.Repeat("a", 500_000), false
	})), "release", "")
	if size := len(log.String()); size == 0 || size > 1000 {
		t.Errorf("one denial logged %d bytes", size)
	}
}
