package main

import (
	"io"
	"net/http"
	"strconv"
)

// A vendor fails about one attempt in eight. Any request that arrives whole, and
// gets no 429, has taken effect.
type vendor struct{ *ledger }

func (v vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.Atoi(r.URL.Path[1:])
	if err != nil || id < 0 || id >= len(v.entries) {
		http.NotFound(w, r)
		return
	}
	e := &v.entries[id]
	roll := v.dice(id, firstAttempt+int(e.attempts.Add(1))).IntN(1000)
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
