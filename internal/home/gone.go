package home

import (
	"errors"
	"os"
)

// Presence tells whether a home is still the one that a process began with. The zero value is never gone.
type Presence struct {
	path     string
	database os.FileInfo
}

// Presence is to be taken once the home has its database.
func (h Home) Presence() (Presence, error) {
	database, err := os.Stat(h.Database())
	return Presence{h.Database(), database}, err
}

// Gone reports whether the database was removed, even if another command has made a new one since.
func (p Presence) Gone() bool {
	if p.database == nil {
		return false
	}
	now, err := os.Stat(p.path)
	return errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(p.database, now)
}
