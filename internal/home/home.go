// Package home is the folder in which the embedded server keeps its database and its callers' connections.
package home

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/adrg/xdg"
	"github.com/moby/sys/atomicwriter"
)

// folderVariable names the environment variable that chooses the folder.
const folderVariable = "SERIN_HOME"

// Home is the folder's absolute path.
type Home string

// Find says where the folder is, and does not create it.
func Find() (Home, error) {
	dir, err := filepath.Abs(cmp.Or(os.Getenv(folderVariable), filepath.Join(xdg.StateHome, "serin")))
	return Home(dir), err
}

// Create makes the folder, for its owner alone.
func (h Home) Create() error {
	if err := os.MkdirAll(h.connectionsDir(), 0o700); err != nil {
		return fmt.Errorf("%w: set %s to a folder that you can write", err, folderVariable)
	}
	for _, dir := range []string{string(h), h.connectionsDir()} {
		if info, err := os.Stat(dir); err == nil && othersMayWrite(info) {
			return fmt.Errorf("other users may write to %s, and could so act with your credentials: "+
				"own it and run `chmod go-w` on it, or set %s to a folder of your own", dir, folderVariable)
		}
	}
	return nil
}

// minFreeBytes is enough for the histories of many rollouts, their rollbacks included.
const minFreeBytes = 32 << 20

// CheckDiskSpace keeps work from starting that could not be recorded to its end.
func (h Home) CheckDiskSpace() error {
	if free, err := freeBytes(string(h)); err == nil && free < minFreeBytes {
		return fmt.Errorf("the disk that holds %s is full, with %d MiB free: make room for %d MiB, and any rollout goes on",
			h, free>>20, minFreeBytes>>20)
	}
	return nil
}

// RedirectPage writes a page that leads to a secret link, and returns its path. All users can see a browser's arguments.
func (h Home) RedirectPage(link string) (string, error) {
	path := h.path("ui.html")
	return path, writeFile(path, fmt.Appendf(nil, `<!doctype html><meta http-equiv="refresh" content="0;url=%s">`, link))
}

// Database is the path of Temporal's SQLite file.
func (h Home) Database() string { return h.path("temporal.db") }

func (h Home) connectionsDir() string { return h.path("connections") }

// Used reports whether a server has ever run here.
func (h Home) Used() bool {
	_, err := os.Stat(h.Database())
	return !errors.Is(err, os.ErrNotExist)
}

// Presence tells whether a home is still the one that a process began with. The zero value is never gone.
type Presence struct {
	path     string
	database os.FileInfo
}

// Presence must be called once the home has its database.
func (h Home) Presence() (Presence, error) {
	database, err := os.Stat(h.Database())
	return Presence{h.Database(), database}, err
}

// Gone reports whether the database was removed, even if another command has made a new one since.
func (p Presence) Gone() bool {
	now, err := os.Stat(p.path)
	return p.database != nil && (errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(p.database, now))
}

func (h Home) path(name string) string { return filepath.Join(string(h), name) }

// writeFile lets readers see the old content or the new, and lets no other user see either.
func writeFile(path string, content []byte) error {
	return atomicwriter.WriteFile(path, content, 0o600)
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
