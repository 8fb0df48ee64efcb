package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/holdfast/holdfast/outbox"
)

// importFolders takes over the alerts that the first version kept as files in dir.
func importFolders(ctx context.Context, dir string, alerts *outbox.Queue[alert]) error {
	// In the order in which that version moves a file, in case it is still running.
	for _, folder := range []struct {
		name  string
		state outbox.Option
	}{
		{"pending", nil},
		{"sending", outbox.Aside(outbox.InDoubt, "it was in the folder sending")},
		{"unsure", outbox.Aside(outbox.InDoubt, "it was in the folder unsure")},
		{"refused", outbox.Aside(outbox.Refused, "it was in the folder refused")},
	} {
		files, err := os.ReadDir(filepath.Join(dir, folder.name))
		for _, file := range files {
			if name := strings.TrimSuffix(file.Name(), ".taken"); err == nil && filepath.Ext(name) == ".json" {
				err = importFile(ctx, filepath.Join(dir, folder.name, file.Name()), alerts, outbox.Key(name), folder.state)
			}
			if errors.Is(err, fs.ErrNotExist) {
				err = nil // another run has it
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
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
		a, state = alert{Text: string(data)}, outbox.Aside(outbox.Failed, "its file was damaged, and the text is what that held")
	}
	if _, err := alerts.Enqueue(ctx, a, key, state); err != nil {
		return err
	}
	return os.Remove(taken) //nolint:gosec // the user chooses the folder
}
