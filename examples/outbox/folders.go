package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/holdfast/holdfast/outbox"
)

// importFolders takes over the alerts that the first version kept as files in dir. It goes
// on past any that it cannot take, which stay for the next run.
func importFolders(ctx context.Context, dir string, alerts *outbox.Queue[alert]) (left error) {
	note := func(err error) {
		if !errors.Is(err, fs.ErrNotExist) { // there is none, or another run has it
			left = errors.Join(left, err)
		}
	}
	// In the order in which that version moves a file, in case it is still running.
	for _, folder := range []struct {
		name  string
		state outbox.Option
	}{
		{"drafts", outbox.Aside(outbox.Failed, "it was in the folder drafts")},
		{"pending", nil},
		{"sending", outbox.Aside(outbox.InDoubt, "it was in the folder sending")},
		{"unsure", outbox.Aside(outbox.InDoubt, "it was in the folder unsure")},
		{"refused", outbox.Aside(outbox.Refused, "it was in the folder refused")},
	} {
		files, err := os.ReadDir(filepath.Join(dir, folder.name))
		note(err)
		for _, file := range files {
			if info, err := file.Info(); err == nil && folder.name == "drafts" && time.Since(info.ModTime()) < time.Minute {
				continue // it may still be writing this one
			}
			if name := strings.TrimSuffix(file.Name(), ".taken"); filepath.Ext(name) == ".json" {
				note(importFile(ctx, filepath.Join(dir, folder.name, file.Name()), alerts, outbox.Key(name), folder.state))
			}
		}
	}
	return left
}

// importFile first renames the file, so that the first version cannot send it too. The key
// makes it harmless to import it again after a crash.
func importFile(ctx context.Context, path string, alerts *outbox.Queue[alert], key, state outbox.Option) error {
	taken := strings.TrimSuffix(path, ".taken") + ".taken"
	if err := os.Rename(path, taken); err != nil { //nolint:gosec // the user chooses the folder
		return err
	}
	data, err := os.ReadFile(taken) //nolint:gosec // the user chooses the folder
	if err != nil {
		return err
	}
	var a alert
	if json.Unmarshal(data, &a) != nil {
		a = alert{Text: validText(string(data))}
		if state == nil { // any other state may be doubt, which must stand
			state = outbox.Aside(outbox.Failed, "its file was damaged, and the text is what that held")
		}
	}
	if _, err := alerts.Enqueue(ctx, a, key, state); err != nil {
		return err
	}
	return os.Remove(taken) //nolint:gosec // the user chooses the folder
}
