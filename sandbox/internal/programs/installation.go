package programs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// An installation is a folder whose bin holds the programs, and the way to fill it.
type installation struct {
	dir  string
	task string // for the log, such as "building etcd"
	fill func(ctx context.Context, dir string, log io.Writer) error
}

// marker is written last. Renaming a finished folder would not do: conda writes its prefix into files.
func (i installation) marker() string { return filepath.Join(i.dir, "complete") }

func (i installation) complete() bool {
	_, err := os.Stat(i.marker())
	return err == nil
}

// ensure fills the folder unless another process has, which is usual when `go test` runs packages side by side.
func (i installation) ensure(ctx context.Context, log io.Writer) (err error) {
	lock, err := i.lock(ctx, log)
	if err != nil {
		return fmt.Errorf("lock %s: %w", i.dir, err)
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	if i.complete() {
		return nil
	}
	if err := os.RemoveAll(i.dir); err != nil {
		return fmt.Errorf("remove an interrupted installation: %w", err)
	}
	say(log, "%s; this happens once, and the result is kept in %s", i.task, i.dir)
	if err := i.fill(ctx, i.dir, log); err != nil {
		return err
	}
	return os.WriteFile(i.marker(), nil, 0o644)
}

func (i installation) lock(ctx context.Context, log io.Writer) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Dir(i.dir), 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(i.dir + ".lock")
	if held, err := lock.TryLock(); held || err != nil {
		return lock, err
	}
	say(log, "waiting for another process that is %s", i.task)
	_, err := lock.TryLockContext(ctx, 200*time.Millisecond) // without an error, the lock is held
	return lock, err
}
