package redisstore_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
)

// testdata/first-release is from commit 0e7575a: its script, requests that it sent,
// and what two of its instances left in Redis. Never change those files.
func firstRelease(t *testing.T, file string) []byte {
	data, err := os.ReadFile("testdata/first-release/" + file)
	testkit.Must(t, err)
	return data
}

func TestADumpOfTheFirstReleaseOpens(t *testing.T) {
	var dump struct {
		Now      string
		Commands [][]any
	}
	testkit.Must(t, json.Unmarshal(firstRelease(t, "dump.json"), &dump))
	f, s := newFleet(t, rateRule)
	f.stopped.Store(&dump.Now)
	for _, command := range dump.Commands {
		s.do(command...)
	}
	in := f.join()
	for _, c := range []struct {
		key, calls string
		admitted   int
	}{{"", "s", 0}, {"eu", "s", 0}, {"west", "s", 0}, {"pinned", "fffffff", 7}, {"lifted", "s", 1}, {"failing", "fs", 1}} {
		testkit.Equal(t, "admitted on circuit "+c.key, in.playOn(c.key, c.calls), c.admitted)
	}
	in.logged("store", 0)
}

// An oldInstance sends the first release's requests to its script.
type oldInstance struct {
	t      *testing.T
	fleet  *fleet
	server *server
	serial int
	last   oldView
}

type oldView struct {
	Epoch, Period, Granted, Failures string
	SeveralFailed                    bool `json:"several_failed"`
}

// send brings the stamps of a recorded request up to date, sends it, and returns
// the guard-wide manual setting.
func (o *oldInstance) send(name string) (force string) {
	var recorded map[string]struct {
		Keys    []string
		Request json.RawMessage
	}
	testkit.Must(o.t, json.Unmarshal(firstRelease(o.t, "requests.json"), &recorded))
	o.serial++
	request := string(recorded[name].Request)
	for field, value := range map[string]string{
		"serial": fmt.Sprint(o.serial), "epoch": o.last.Epoch, "period": o.last.Period, "ledger_stamp": "-1",
		"reset": "60000000", "open_for": "60000000",
	} {
		if value != "" {
			request = regexp.MustCompile(`"`+field+`":-?\d+`).ReplaceAllString(request, `"`+field+`":`+value)
		}
	}
	script := strings.Replace(string(firstRelease(o.t, "exchange.lua")), "local now = ", fmt.Sprint("local now = ", o.fleet.ahead.Load(), " + "), 1)
	text, err := o.server.client.Eval(o.t.Context(), script, recorded[name].Keys, request).Text()
	testkit.Must(o.t, err)
	var reply struct {
		Unreadable []any
		Views      []oldView
		Ledger     struct{ All struct{ Force string } }
	}
	testkit.Must(o.t, json.Unmarshal([]byte(text), &reply))
	testkit.Equal(o.t, "values that the old script cannot read", len(reply.Unreadable), 0)
	if len(reply.Views) > 0 {
		o.last = reply.Views[0]
	}
	return reply.Ledger.All.Force
}

func (o *oldInstance) seesOpen() bool {
	o.send("read")
	return o.last.Period != ""
}

func TestOldAndNewInstancesShareOneRedis(t *testing.T) {
	f, s := newFleet(t, rateRule)
	old, in := &oldInstance{t: t, fleet: f, server: s}, f.warm(s, 1, noPolls)[0]

	// Their failures count together, and a new instance opens the circuit.
	for range 3 {
		old.send("fail")
	}
	in.play("ff")
	testkit.Equal(t, "open for the old one", old.seesOpen(), true)

	// They take turns to probe.
	f.endPeriod(s, in)
	end := hold(t, in.Guard)
	old.send("claim")
	testkit.Equal(t, "leases for the old one during a probe", old.last.Granted, "0")
	end('f')
	f.endPeriod(s, in)
	old.send("claim")
	testkit.Equal(t, "leases for the old one later", old.last.Granted, "1")
	testkit.Equal(t, "admitted during its probe", in.play("s"), 0)
	old.send("probe fails")
	testkit.Equal(t, "admitted after it failed", f.oneCallEach("s"), 0)
	f.endPeriod(s, in)
	old.send("read")
	old.send("probe succeeds")
	awaitState(policy.Closed, in)

	// An old instance opens the circuit, and a new one closes it.
	testkit.Equal(t, "admitted with a clean record", f.oneCallEach("ffff"), 4)
	old.send("fail")
	testkit.Equal(t, "the tally that the old one judges", fmt.Sprint(old.last.Failures, " ", old.last.SeveralFailed), "5 true")
	old.send("open")
	awaitState(policy.Open, in)
	f.elapse(61 * time.Second)
	testkit.Equal(t, "probes", f.oneCallEach("s"), 1)
	testkit.Equal(t, "open for the old one afterwards", old.seesOpen(), false)
	awaitState(policy.Closed, in)

	// Each lifts the other's manual setting.
	old.send("force open")
	awaitState(policy.Open, in)
	in.Release()
	testkit.Equal(t, "the setting for the old one", old.send("read"), "released")
	in.ForceOpen()
	testkit.Equal(t, "the next setting for the old one", old.send("read"), "open")
	old.send("release")
	awaitState(policy.Closed, in)

	// The parts that the second release lists are neither obeyed nor disturbed.
	const part = "0.5eed:1:4000000000000000:4000000000000000:%2F"
	s.do("hset", circuitKey, "parts", part, "pauses", part)
	s.do("publish", "holdfast:v1:changes", "old vendor :0.5eed")
	testkit.Equal(t, "admitted beside an open part", in.play("fs"), 2)
	testkit.Equal(t, "the listed part", s.field(circuitKey, "parts"), part)
	in.logged("store", 0)
}
