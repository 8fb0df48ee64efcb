package redisstore_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/testkit"
)

// addDocumentedUser runs the ACL command in docs/redis.md.
func (s *server) addDocumentedUser() {
	page, err := os.ReadFile("../../docs/redis.md")
	testkit.Must(s.t, err)
	var args []any
	for word := range strings.FieldsSeq(regexp.MustCompile("ACL SETUSER [^`]+").FindString(string(page))) {
		args = append(args, word)
	}
	s.do(args...)
}

// forbadeNothing checks the server's log of refusals. go-redis introduces itself
// with CLIENT, and does not mind being refused.
func (s *server) forbadeNothing() {
	refusals, err := s.client.ACLLog(s.t.Context(), 100).Result()
	testkit.Must(s.t, err)
	for _, r := range refusals {
		if !strings.HasPrefix(r.Object, "client") {
			s.t.Errorf("the ACL forbade %s", r.Object)
		}
	}
}

func newRestrictedFleet(t *testing.T) (*fleet, *server) {
	needRedis(t)
	f, s := newFleet(t, rateRule)
	s.addDocumentedUser()
	f.connect = func() redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: s.addr, Username: "holdfast", Password: "PASSWORD", DB: 1})
	}
	return f, s
}

func TestTheDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	f, s := newRestrictedFleet(t)
	lifeCycle(t, f, noPolls)
	s.forbadeNothing()
}

func TestTheLogNamesWhatTheACLLacks(t *testing.T) {
	t.Parallel()
	cases := map[string]string{
		"resetkeys": "the ACL forbids the keys", "resetchannels": "the ACL forbids the channel", "resetpass": "the password is wrong",
	}
	for command := range strings.FieldsSeq("select evalsha time get set del pexpire hgetall hmget hset zadd zrevrange zremrangebyrank publish subscribe") {
		cases["-"+command] = "the ACL forbids " + strings.ToUpper(command) + `"`
	}
	f, s := newRestrictedFleet(t)
	for change, want := range cases {
		s.addDocumentedUser()
		s.do("acl", "setuser", "holdfast", change)
		f.policy.Name = change
		in := f.join(brisk)
		in.ForceOpen("manual")
		testkit.Equal(t, change+": admitted", in.play("sf"), 2)
		if !testkit.Eventually(func() bool { return in.log.Count(want) > 0 }) {
			t.Errorf("%s: want %q in:\n%s", change, want, &in.log)
		}
		in.exit()
	}
}

// The first release documented an ACL without PERSIST, and let settings expire.
func TestASettingStopsExpiringWithOrWithoutPersist(t *testing.T) {
	needRedis(t)
	for _, persist := range []string{"+persist", "-persist"} {
		f, s := newFleet(t, rateRule)
		s.do("acl", "setuser", "default", persist)
		s.do("hset", forcesKey, "stamp", 2, "all", "open:1")
		s.do("expire", forcesKey, 3600)
		in := f.join()
		testkit.Equal(t, persist+": admitted", in.play("s"), 0)
		testkit.Equal(t, persist+": time to live", s.client.TTL(t.Context(), forcesKey).Val(), time.Duration(-1))
		in.logged("store", 0)
	}
}
