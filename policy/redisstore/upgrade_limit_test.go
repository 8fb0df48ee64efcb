package redisstore_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
)

type oldGrant struct {
	Places  int `json:",string"`
	Tickets []struct {
		At int64 `json:",string"`
	}
	Unreadable bool
}

// renewAsSecondRelease runs the limit script of commit d66ffaa for a new sender. Never change that file.
func renewAsSecondRelease(t *testing.T, s *server, fields string) (g oldGrant) {
	script, err := os.ReadFile("testdata/second-release/limit.lua")
	testkit.Must(t, err)
	keys := []string{limitKey, fmt.Sprint("holdfast:v1:{vendor}:receipt:", time.Now().UnixNano())}
	request := `{"serial":1,"burst":1,"held":0,"pace":0,"paced_until":0,"chance":0,` + fields + "}"
	text, err := s.client.Eval(t.Context(), string(script), keys, request).Text()
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal([]byte(text), &g))
	testkit.Equal(t, "the old script finds damage", g.Unreadable, false)
	return g
}

func TestOldAndNewInstancesShareThePlaces(t *testing.T) {
	_, s, all := limitedFleet(t, policy.Limit{Concurrency: 10, Queue: -1}, 1)
	const wantsFour = `"concurrency":10,"wanted":4,"rate":0,"demand":0,"waiting":0`
	startCrowd(t, all[0], 3).await(t, 3, 0)
	testkit.Equal(t, "places for an old one", renewAsSecondRelease(t, s, wantsFour).Places, 4)
	startCrowd(t, all[0], 5).await(t, 3, 2)
	testkit.Equal(t, "places for another old one", renewAsSecondRelease(t, s, wantsFour).Places, 0)
	all[0].logged("store", 0)
}

func TestOldAndNewInstancesDivideTheRate(t *testing.T) {
	t.Parallel()
	_, s, all := limitedFleet(t, policy.Limit{Rate: 2}, 1)
	const wantsTwo = `"concurrency":0,"wanted":0,"rate":2,"demand":1000,"waiting":2`
	gap := func() time.Duration {
		tickets := renewAsSecondRelease(t, s, wantsTwo).Tickets
		return time.Duration(tickets[1].At-tickets[0].At) * time.Microsecond
	}
	testkit.Equal(t, "the gap between an old one's calls", gap(), time.Second/2)
	began := time.Now()
	testkit.Equal(t, "admitted", all[0].play("ss"), 2)
	if took := time.Since(began); took < time.Second {
		t.Errorf("the gap between a new one's calls is %v", took)
	}
	testkit.Equal(t, "the gap for an old one beside it", gap(), time.Second)
	all[0].logged("store", 0)
}
