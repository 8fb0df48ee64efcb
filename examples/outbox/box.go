package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

// An alert is a file, and its folder is its state. It changes state by a rename,
// so a crash leaves it in exactly one.
const (
	drafts  = "drafts"  // being written, and not yet accepted
	pending = "pending" // certainly not sent
	sending = "sending" // handed to the SDK
	unsure  = "unsure"  // may have gone out: for a person, who can look in Twilio's log
	refused = "refused" // not sent, and never will be as it is: for a person too
)

type alert struct{ From, To, Text string }

// A box is a durable queue of alerts. Any process may add to it, but only the one
// that has claimed it may send.
type box struct {
	root *os.Root
	lock *os.File // nil until it is claimed

	mu   sync.Mutex
	last int64 // in the name of the latest alert
}

func openBox(dir string) (*box, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil { //nolint:gosec // the user chooses the folder
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	b := &box{root: root}
	for _, folder := range []string{drafts, pending, sending, unsure, refused} {
		if err := root.MkdirAll(folder, 0o700); err != nil {
			return nil, err
		}
	}
	return b, b.sync(".")
}

// claim reports whether this process may send. On taking the box over, it sets
// aside what an earlier process was sending when it died.
func (b *box) claim() (ours bool, err error) {
	if b.lock != nil {
		return true, nil
	}
	if b.lock, err = tryLock(b.root, "lock"); b.lock == nil {
		return false, err
	}
	interrupted, err := b.list(sending)
	for _, name := range interrupted {
		err = errors.Join(err, b.move(name, sending, unsure))
	}
	return true, err
}

func (b *box) close() {
	_, _ = b.lock.Close(), b.root.Close() // nothing was written through either
}

// leftIn returns an error that counts the alerts in the folders, or nil if there are none.
func (b *box) leftIn(folders ...string) (err error) {
	for _, folder := range folders {
		names, listErr := b.list(folder)
		if err = errors.Join(err, listErr); len(names) > 0 {
			err = errors.Join(err, fmt.Errorf("alerts left in %s: %d", b.path(folder, ""), len(names)))
		}
	}
	return err
}

// add returns once a is on the disk.
func (b *box) add(a alert) error {
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	name := b.nextName()
	f, err := b.root.OpenFile(filepath.Join(drafts, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return b.move(name, drafts, pending)
}

// nextName sorts after those before it, even on a coarse clock. The random part
// keeps it from replacing an alert of an earlier run.
func (b *box) nextName() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = max(b.last+1, time.Now().UnixNano())
	return fmt.Sprintf("%020d-%.8s.json", b.last, rand.Text())
}

// list returns the alerts in a folder, oldest first.
func (b *box) list(folder string) ([]string, error) {
	entries, err := fs.ReadDir(b.root.FS(), folder)
	var names []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (b *box) read(folder, name string) (a alert, err error) {
	data, err := b.root.ReadFile(filepath.Join(folder, name))
	if err == nil {
		err = json.Unmarshal(data, &a)
	}
	return a, err
}

func (b *box) move(name, from, to string) error {
	if err := b.root.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
		return err
	}
	return errors.Join(b.sync(to), b.sync(from))
}

func (b *box) remove(folder, name string) error {
	return errors.Join(b.root.Remove(filepath.Join(folder, name)), b.sync(folder))
}

// sync makes a folder's list of files outlast a power cut.
func (b *box) sync(folder string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a folder
	}
	f, err := b.root.Open(folder)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (b *box) path(folder, name string) string { return filepath.Join(b.root.Name(), folder, name) }
