package outage

import (
	"fmt"
	"testing"
	"time"
)

func TestOnlyLikeRequestsSayHowLongAnAnswerTakes(t *testing.T) {
	var answers Answers
	now := time.Unix(1e9, 0)
	for i := range manyValues {
		answers.Add(now, ShapeOf("GET", fmt.Sprint("/users/", i, "/avatar")), time.Duration(i+1)*time.Second)
	}
	answers.Add(now, ShapeOf("GET", "/status"), time.Millisecond)
	for request, want := range map[[2]string]time.Duration{
		{"GET", "/users/ann/avatar"}: manyValues * time.Second,
		{"GET", "/status"}:           time.Millisecond,
		{"PUT", "/users/1/avatar"}:   0,
		{"GET", "/users/1/export"}:   0,
		{"GET", "/report"}:           0,
	} {
		if got := answers.Slowest(ShapeOf(request[0], request[1])); got != want {
			t.Errorf("%v: got %v, want %v", request, got, want)
		}
	}
}

func TestOneSlowAnswerFades(t *testing.T) {
	var answers Answers
	now, shape := time.Unix(1e9, 0), ShapeOf("GET", "/status")
	answers.Add(now, shape, 8*time.Second)
	for _, want := range []time.Duration{8, 4, 2, 1, 1} {
		answers.Add(now, shape, time.Second)
		if got := answers.Slowest(shape); got != want*time.Second {
			t.Errorf("got %v, want %d s", got, want)
		}
		now = now.Add(sampleLife + time.Second)
	}
}
