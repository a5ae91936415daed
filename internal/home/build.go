package home

import (
	"os"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/mod/semver"
)

// DatabaseFormat 1 has Temporal's SQLite schemas 0.11 and 0.1. Temporal neither checks nor migrates them.
// It is kept as SQLite's user_version, and a migration must checkpoint after it has raised that.
const DatabaseFormat = 1

// Build tells two binaries apart.
type Build struct {
	Format  int    `json:"format"`
	Version string `json:"version"`
	// Written is when the file was, for builds that have no version or the same.
	Written time.Time `json:"written"`
}

// ThisBuild is read once, since an upgrade may replace the file under a running program.
var ThisBuild = sync.OnceValue(func() (build Build) {
	build.Format = DatabaseFormat
	if info, ok := debug.ReadBuildInfo(); ok {
		build.Version = info.Main.Version
	}
	if program, err := os.Executable(); err == nil {
		if info, err := os.Stat(program); err == nil {
			build.Written = info.ModTime()
		}
	}
	return build
})

// newerThan holds one way at most, so that two binaries never take turns at stopping each other's server.
func (b Build) newerThan(other Build) bool {
	if b.Format != other.Format {
		return b.Format > other.Format
	}
	if order := semver.Compare(b.Version, other.Version); order != 0 && semver.IsValid(b.Version) && semver.IsValid(other.Version) {
		return order > 0
	}
	return b.Written.After(other.Written)
}
