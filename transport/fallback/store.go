package fallback

import (
	"bytes"
	"container/list"
	"net/http"
	"sync"
	"time"
)

// entryBytes is charged for an entry's own bookkeeping, and fieldBytes for each header's.
const entryBytes, fieldBytes = 2048, 128

// A store holds the responses. An entry is made before its request is sent, so
// that forget also drops the responses that are still on their way.
type store struct {
	maxAge   time.Duration
	maxBytes int64

	mu               sync.Mutex
	byAge            list.List // of the whole entries, oldest first
	groups           map[digest]map[*entry]struct{}
	used, unfinished int64 // bytes of all entries, and of those still being recorded
	serial           uint64
}

type response struct {
	header  http.Header
	body    []byte
	arrived time.Time
	conditions
}

type entry struct {
	response
	topic   digest    // shared by the entries that are versions of one answer
	groups  [5]digest // forgetting any of these drops it
	serial  uint64    // the order in which the requests began
	size    int64
	place   *list.Element // in byAge, once it is whole
	dropped bool
}

func newStore(maxAge time.Duration, maxBytes int64) *store {
	return &store{maxAge: maxAge, maxBytes: maxBytes, groups: map[digest]map[*entry]struct{}{}}
}

// begin returns an entry that must end in finish, abandon or leave.
func (s *store) begin(f fingerprint, path, credentials digest) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	e := &entry{topic: f.topic, groups: [...]digest{f.key, f.topic, f.resource, path, credentials}, serial: s.serial}
	for _, group := range e.groups {
		if s.groups[group] == nil {
			s.groups[group] = map[*entry]struct{}{}
		}
		s.groups[group][e] = struct{}{}
	}
	return e
}

// start gives e its header, and reports whether e is still wanted. length is
// that of the body, or negative.
func (s *store) start(e *entry, header http.Header, c conditions, length int64) bool {
	size := int64(entryBytes + fieldBytes*len(c.absent))
	for name, values := range header {
		for _, value := range values {
			size += int64(fieldBytes + len(name) + len(value))
		}
	}
	length = min(max(length, 0), s.maxBytes/4)
	s.mu.Lock()
	defer s.mu.Unlock()
	fits := s.charge(e, size+length)
	if !fits {
		return false
	}
	e.response = response{header: header, body: make([]byte, 0, length), arrived: time.Now(), conditions: c}
	return true
}

// write adds to e's body.
func (s *store) write(e *entry, p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if short := int64(len(e.body) + len(p) - cap(e.body)); short > 0 {
		more := max(short, min(int64(cap(e.body)), s.maxBytes/4-e.size))
		fits := s.charge(e, more)
		if !fits {
			return
		}
		e.body = append(make([]byte, 0, int64(cap(e.body))+more), e.body...)
	}
	if !e.dropped {
		e.body = append(e.body, p...)
	}
}

// charge makes room for e to grow by n bytes, or drops it and the versions before it. Unfinished
// entries get half the room at most, so that a burst of them cannot empty the store.
func (s *store) charge(e *entry, n int64) bool {
	if e.dropped || e.size+n > s.maxBytes/4 || s.unfinished+n > s.maxBytes/2 {
		s.dropOlder(e)
		s.drop(e)
		return false
	}
	e.size, s.used, s.unfinished = e.size+n, s.used+n, s.unfinished+n
	for oldest := s.byAge.Front(); oldest != nil; oldest = s.byAge.Front() {
		old := oldest.Value.(*entry)
		if s.used <= s.maxBytes && !s.expired(old) {
			break
		}
		s.drop(old)
	}
	return true
}

// finish makes e the answer for its key. If a later request had given one, e would have been dropped.
func (s *store) finish(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.dropped || e.place != nil {
		return
	}
	s.dropOlder(e)
	s.unfinished -= e.size
	e.place = s.byAge.PushBack(e)
}

// abandon drops e unless it is whole.
func (s *store) abandon(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.place == nil {
		s.drop(e)
	}
}

// dropOutdated is for when a caller has read as much of e as it wants. It drops the versions
// that differ from what that caller has seen.
func (s *store) dropOutdated(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for other := range s.groups[e.topic] {
		if e.outdates(other) {
			s.drop(other)
		}
	}
}

// leave ends an entry whose caller has gone without closing the body.
func (s *store) leave(e *entry) {
	s.dropOutdated(e)
	s.abandon(e)
}

// outdates reports whether what has been read of e shows other to be out of date.
func (e *entry) outdates(other *entry) bool {
	return e.serial > other.serial && !bytes.HasPrefix(other.body, e.body)
}

// pending reports whether e is still being recorded.
func (s *store) pending(e *entry) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !e.dropped && e.place == nil
}

func (s *store) forget(group digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for e := range s.groups[group] {
		s.drop(e)
	}
}

// find returns a response that the caller must not change.
func (s *store) find(key digest) (response, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var e *entry
	for other := range s.groups[key] {
		if other.place != nil {
			e = other
		}
	}
	if e == nil || s.expired(e) {
		return response{}, false
	}
	// A newer version may be half read. If its body then breaks, e is served again.
	for other := range s.groups[e.topic] {
		if other.outdates(e) {
			return response{}, false
		}
	}
	return e.response, true
}

func (s *store) expired(e *entry) bool { return time.Since(e.arrived) > s.maxAge }

// dropOlder drops the versions that were asked for before e.
func (s *store) dropOlder(e *entry) {
	if e.dropped {
		return
	}
	for other := range s.groups[e.topic] {
		if other.serial < e.serial {
			s.drop(other)
		}
	}
}

func (s *store) drop(e *entry) {
	if e.dropped {
		return
	}
	e.dropped, e.response = true, response{}
	s.used -= e.size
	if e.place == nil {
		s.unfinished -= e.size
	} else {
		s.byAge.Remove(e.place)
	}
	for _, group := range e.groups {
		delete(s.groups[group], e)
		if len(s.groups[group]) == 0 {
			delete(s.groups, group)
		}
	}
}
