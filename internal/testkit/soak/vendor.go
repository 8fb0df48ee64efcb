package main

import (
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// A vendor fails about one attempt in eight, and now and then is down. Any request
// that arrives whole, and gets no 429, has taken effect.
type vendor struct {
	*ledger
	downUntil atomic.Int64 // in Unix nanoseconds
}

// outageEvery is the number of calls in which each lane meets an outage.
const outageEvery = 10_000

// outageFrom returns the length of the outage that a call starts, which is mostly zero.
func outageFrom(id int) time.Duration {
	switch first := id - id%laneCount; {
	case first%outageEvery == 2000:
		return hold / 3
	case first%(10*outageEvery) == 6000:
		return hold * 3 / 2
	}
	return 0
}

func (v *vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.Atoi(r.URL.Path[1:])
	if err != nil || id < 0 || id >= len(v.entries) {
		http.NotFound(w, r)
		return
	}
	e := &v.entries[id]
	attempt := int(e.attempts.Add(1))
	if d := outageFrom(id); d > 0 && attempt == 1 {
		v.downUntil.Store(time.Now().Add(d).UnixNano())
	}
	roll := v.dice(id, firstAttempt+attempt).IntN(1000)
	if time.Now().UnixNano() < v.downUntil.Load() {
		roll %= 100 // only the faults that end an attempt at once
	}
	if roll < 30 {
		w.WriteHeader(http.StatusTooManyRequests) // before the upload is read
		return
	}
	upload, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if r.Method != http.MethodGet && string(upload) != v.text(id, forUpload) {
		v.violate("call %d: the request body arrived changed", id)
	}
	e.effects.Add(1)

	answer := v.text(id, forDownload)
	send := func(text string) {
		_, _ = io.WriteString(w, text)            // the caller checks what arrives
		_ = http.NewResponseController(w).Flush() // likewise
	}
	switch {
	case roll < 80:
		w.WriteHeader(http.StatusServiceUnavailable)
		send(answer)
	case roll < 100:
		panic(http.ErrAbortHandler)
	case roll < 120:
		send(answer[:len(answer)/2])
		panic(http.ErrAbortHandler)
	case roll < 122:
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	case roll < 124:
		w.WriteHeader([]int{http.StatusOK, http.StatusBadGateway}[roll%2])
		send(answer[:len(answer)/2])
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	default:
		_, _ = io.WriteString(w, answer) // the caller checks what arrives
	}
}
