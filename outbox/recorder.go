package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/riverqueue/river/rivertype"
)

// storeAgainAfter is the wait after a result could not be stored.
const storeAgainAfter = 100 * time.Millisecond

// A change is what a run stores of its message. It is ignored unless the message is still
// running under the same claim, so a process that was taken for dead can overwrite nothing.
type change struct {
	claim
	State    rivertype.JobState `json:"state"`
	At       string             `json:"at"` // when it is next due, or when it was done
	Attempt  int                `json:"attempt"`
	Progress *progress          `json:"progress,omitzero"` // nil leaves it as it is

	frees  string // the line whose next message may then go, if any
	stored func() // is called once it is
}

// A claim names one run of one message.
type claim struct {
	ID      int64  `json:"id"`
	Claimed string `json:"claimed"`
}

// A recorder stores the changes of all workers, at once, and many in each statement.
// River's own way would not do: it gathers results for a quarter of a second, so a crash leaves
// hundreds of delivered messages in doubt, and it stores a late result over that of a newer run.
type recorder struct {
	db  *database
	log *slog.Logger

	wake, stop, stopped chan struct{}

	mu      sync.Mutex
	changes map[claim]*change
	lines   map[string]bool // whose first message may be free to go
}

func startRecorder(db *database, log *slog.Logger) *recorder {
	r := &recorder{
		db: db, log: log, changes: map[claim]*change{}, lines: map[string]bool{},
		wake: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	go r.run()
	return r
}

// add has c stored as soon as can be, and tries until it is.
func (r *recorder) add(c *change) {
	r.mu.Lock()
	if earlier := r.changes[c.claim]; earlier == nil || earlier.State == rivertype.JobStateRunning {
		r.changes[c.claim] = c // nothing replaces a run's result
	}
	r.mu.Unlock()
	r.signal()
}

// record is add, and waits until c is stored or ctx ends.
func (r *recorder) record(ctx context.Context, c *change) error {
	stored := make(chan struct{})
	c.stored = func() { close(stored) }
	r.add(c)
	select {
	case <-stored:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// advance lets the first message of a line go soon, if none of that line is out. "" is no line.
func (r *recorder) advance(line string) {
	if line == "" {
		return
	}
	r.mu.Lock()
	r.lines[line] = true
	r.mu.Unlock()
	r.signal()
}

func (r *recorder) signal() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// close stores what is left. It tries at least once, and then until ctx ends or a statement would time out.
func (r *recorder) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	close(r.stop)
	<-r.stopped
	for {
		left, err := r.flush()
		if left == 0 {
			return nil
		}
		select {
		case <-time.After(storeAgainAfter):
		case <-ctx.Done():
			return explain(fmt.Sprintf("storing the last %d results", left), errors.Join(ctx.Err(), err))
		}
	}
}

func (r *recorder) run() {
	defer close(r.stopped)
	var retry <-chan time.Time
	var warned time.Time
	for {
		select {
		case <-r.stop:
			return
		case <-r.wake:
		case <-retry:
		}
		left, err := r.flush()
		if left > 0 {
			retry = time.After(storeAgainAfter)
		}
		if err != nil && time.Since(warned) > time.Minute {
			warned = time.Now()
			r.log.Error("outbox cannot store results, and keeps trying", "messages", left, "error", err)
		}
	}
}

// flush returns how many changes it could not store.
func (r *recorder) flush() (left int, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	r.mu.Lock()
	batch, lines := slices.Collect(maps.Values(r.changes)), r.lines
	r.lines = map[string]bool{}
	r.mu.Unlock()

	locked, err := r.db.apply(ctx, batch)
	if err != nil {
		return len(batch), err
	}
	batch = slices.DeleteFunc(batch, func(c *change) bool { return slices.Contains(locked, c.ID) })
	for _, c := range batch {
		if c.frees != "" {
			lines[c.frees] = true
		}
	}
	_ = r.db.release(ctx, slices.Collect(maps.Keys(lines))) // the next sweep tries again, and logs it

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range batch {
		if r.changes[c.claim] == c {
			delete(r.changes, c.claim)
		}
		c.stored()
	}
	return len(locked), nil
}

// A row can stay locked for as long as a user's transaction that enqueued a duplicate of it.
// That must not hold up the others. The casts keep the planner to the primary key.
const applyPostgres = `
WITH c AS (
	SELECT * FROM jsonb_to_recordset($1::text::jsonb)
	AS c(id bigint, claimed timestamptz, state text, at timestamptz, attempt smallint, progress jsonb)
), free AS (
	SELECT id FROM {jobs} WHERE id = ANY (ARRAY(SELECT id FROM c)) FOR NO KEY UPDATE SKIP LOCKED
), changed AS (
	UPDATE {jobs} AS j SET
		state = c.state::{schema}river_job_state,
		attempt = c.attempt,
		scheduled_at = CASE WHEN c.state = 'completed' THEN j.scheduled_at ELSE c.at END,
		finalized_at = CASE WHEN c.state = 'completed' THEN c.at END,
		metadata = coalesce(jsonb_set(j.metadata, '{outbox}', c.progress), j.metadata)
	FROM c
	WHERE j.id = ANY (ARRAY(SELECT id FROM free)) AND j.id = c.id AND j.attempted_at = c.claimed
		AND (j.state::text = 'running' OR (c.state = 'completed' AND j.state::text IN ('retryable', 'available')))
)
SELECT coalesce(json_agg(id), '[]')::text FROM {jobs} WHERE id = ANY (ARRAY(SELECT id FROM c EXCEPT SELECT id FROM free))`

const applySQLite = `
UPDATE {jobs} AS j SET
	state = c.value ->> 'state',
	attempt = c.value ->> 'attempt',
	scheduled_at = CASE WHEN c.value ->> 'state' = 'completed' THEN j.scheduled_at ELSE c.value ->> 'at' END,
	finalized_at = CASE WHEN c.value ->> 'state' = 'completed' THEN c.value ->> 'at' END,
	metadata = CASE WHEN c.value -> 'progress' IS NULL THEN j.metadata ELSE jsonb_set(j.metadata, '$.outbox', jsonb(c.value -> 'progress')) END
FROM json_each($1) AS c
WHERE j.id = c.value ->> 'id' AND j.attempted_at = c.value ->> 'claimed'
	AND (CAST(j.state AS text) = 'running' OR (c.value ->> 'state' = 'completed' AND CAST(j.state AS text) IN ('retryable', 'available')))`

// apply stores changes, but for those whose rows are locked. A run that River has taken for a crash
// can still say that its message is done, until another run claims it.
func (db *database) apply(ctx context.Context, changes []*change) (locked []int64, err error) {
	if len(changes) == 0 {
		return nil, nil
	}
	text, err := json.Marshal(changes)
	if err != nil {
		return nil, err
	}
	if !db.postgres {
		return nil, db.exec(ctx, applySQLite, string(text))
	}
	var ids string
	if err := db.row(ctx, applyPostgres, string(text)).Scan(&ids); err != nil {
		return nil, err
	}
	err = json.Unmarshal([]byte(ids), &locked)
	return locked, err
}

// errRecorded has River store nothing for a run. It has the form in which River's workers of
// batches give the results of their jobs, and names no job. If something wraps it, River takes it
// for a failure, which changes only a job that is running, and at worst looks like a crash.
var errRecorded error = noJobs{errors.New("outbox: the run has stored its own result")}

type noJobs struct{ error }

func (noJobs) ErrorsByID() map[int64]error { return nil }
func (noJobs) Jobs() []*rivertype.JobRow   { return nil }
