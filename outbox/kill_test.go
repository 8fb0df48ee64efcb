package outbox

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
)

var full = flag.Bool("full", false, "have TestKills make 50 kills, not 10")

// It spends most of its time waiting for River to elect a leader and rescue jobs.
func TestKills(t *testing.T) {
	onBothStores(t, testKills)
}

func testKills(t *testing.T, store, schema string) {
	each, kills, processes := 100, 10, 3
	if schema == "" {
		processes = 1
	}
	if *full {
		each, kills = 500, 50
	}
	v, random, began := startVendor(t), rand.New(rand.NewPCG(1, 2)), time.Now()
	storm := rand.New(rand.NewPCG(3, 4))
	arrived := make(chan bool, 1)
	v.setWeather(func(r *http.Request) (f fault) {
		if r.Method == http.MethodPost {
			select {
			case arrived <- true:
			default:
			}
		}
		switch dice := storm.IntN(100); {
		case time.Since(began)%(4*time.Second) > 3*time.Second: // an outage
			f = fault{status: 503, reset: dice < 30}
		case dice < 3:
			f = lostAnswer
		case dice < 5:
			f = fault{status: 502, acts: true}
		case dice < 6:
			f = fault{status: 429}
		}
		delay := time.Duration(storm.IntN(40)) * time.Millisecond
		f.then = func() { time.Sleep(delay) }
		return f
	})
	f := startFleet(t, setup{Store: store, Schema: schema, Vendor: v.addr, Timeout: 4 * time.Second, AskAfter: time.Second}, processes)
	for round := range kills {
		f.enqueue(each / kills)
		// Most kills should come in the thick of it, and some while a process starts.
		if round%5 != 0 {
			select {
			case <-arrived:
			case <-time.After(500 * time.Millisecond):
			}
		}
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		victim := random.IntN(processes)
		f.kill(victim)
		select {
		case <-arrived:
		default:
		}
		f.start(victim)
	}
	killing := time.Since(began)
	v.setWeather(nil)
	f.wantEachOnce(v)
	t.Logf("the kills took %v, and it all took %v", killing, time.Since(began))
}

// With no key and no Ask, each message that a kill catches needs a person.
func TestAKillLeavesInDoubtOnlyWhatWasUnderWay(t *testing.T) {
	onBothStores(t, func(t *testing.T, store, schema string) {
		const workers, perKill = 16, 60
		v := startVendor(t)
		var answered sync.Map
		v.setWeather(func(r *http.Request) fault {
			return fault{then: func() {
				time.Sleep(10*time.Millisecond + rand.N(40*time.Millisecond))
				answered.Store(r.Form.Get("To"), true)
			}}
		})
		f := startFleet(t, setup{Store: store, Schema: schema, Vendor: v.addr, Timeout: time.Minute}, 1)
		caught, wereAnswered := map[string]bool{}, 0
		for round := range *stops {
			for n := range perKill {
				enqueue(t, f.texts, fmt.Sprint(round, "-", n))
			}
			testkit.Await(t, "most of the round", func() bool {
				_, effects := v.count()
				return effects >= (round+1)*perKill-len(caught)-10
			})
			early := map[any]bool{}
			for name := range answered.Range {
				early[name] = true
			}
			f.kill(0)
			before := len(caught)
			for _, m := range all(t, f.texts.Waiting(t.Context())) {
				if m.Next.IsZero() && !caught[m.Args] {
					caught[m.Args] = true
					if early[m.Args] {
						wereAnswered++
					}
				}
			}
			most := workers
			if schema != "" {
				most = 3 * workers // there a worker goes on while its result is being stored
			}
			if n := len(caught) - before; n > most {
				t.Errorf("a kill caught %d messages, and there are %d workers", n, workers)
			}
			f.start(0)
		}
		t.Logf("%d kills caught %d of %d messages, and the vendor had answered %d of those", *stops, len(caught), *stops*perKill, wereAnswered)
		if len(caught) == 0 {
			t.Error("the kills proved nothing")
		}
	})
}
