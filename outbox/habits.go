package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river/rivertype"
)

// distrustFor is how long one run that could not be followed counts against its kind.
const distrustFor = 7 * 24 * time.Hour

// habits are what has been seen of a kind's Send, in any process. A crash leaves no report.
// To run Send again is then safe only if it passes its context on, since that is what gives
// a write the same key, or stops it. They are kept in the metadata of the kind's River queue.
type habits struct {
	store store
	db    *database
	queue string
	log   *slog.Logger

	mu                      sync.Mutex
	notedKeyed, notedUnseen atomic.Int64 // when this process last stored each, in Unix seconds
}

type storedHabits struct {
	Keyed  bool      `json:"keyed,omitzero"`  // it has made a write with a key that its vendor honours
	Unseen time.Time `json:"unseen,omitzero"` // when it last may have done something without its context
}

// noteKeyed is called before a keyed write leaves, so that it covers a crash in the very first.
func (h *habits) noteKeyed(ctx context.Context) {
	h.note(ctx, &h.notedKeyed, storedHabits{Keyed: true})
}

func (h *habits) noteUnseen(ctx context.Context) {
	h.note(ctx, &h.notedUnseen, storedHabits{Unseen: time.Now()})
}

const noteHabits = "UPDATE {schema}river_queue SET metadata = {metadata, with $2} WHERE name = $1 RETURNING name"

// note adds what was seen to what is stored, unless this process did so in the last hour.
func (h *habits) note(ctx context.Context, last *atomic.Int64, seen storedHabits) {
	fresh := func() bool { return time.Since(time.Unix(last.Load(), 0)) < time.Hour }
	if fresh() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if fresh() {
		return
	}
	text, _ := json.Marshal(seen)
	err := h.db.row(ctx, noteHabits, h.queue, string(text)).Scan(new(string))
	if err != nil {
		h.log.WarnContext(ctx, "outbox could not note how a kind is sent", "queue", h.queue, "error", err)
		return
	}
	last.Store(time.Now().Unix())
}

func (h *habits) read(ctx context.Context) (s storedHabits, err error) {
	row, err := h.store.QueueGet(ctx, h.queue)
	if errors.Is(err, rivertype.ErrNotFound) {
		return s, nil
	}
	if err == nil && json.Unmarshal(row.Metadata, &s) != nil {
		s = storedHabits{}
	}
	return s, err
}

// trusted reports whether Send may run again after a crash.
func (s storedHabits) trusted() bool { return s.Keyed && time.Since(s.Unseen) > distrustFor }
