package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	startTimeout = time.Minute
	// maxLogBytes is the size at which the next server starts a new log.
	maxLogBytes, logFile = 10 << 20, "server.log"
)

// EnsureServer returns the home's server, and starts one in the background if none runs, or only an older build.
func EnsureServer(ctx context.Context, h Home) (ready Server, _ error) {
	if err := h.Create(); err != nil {
		return ready, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var exited <-chan error // it is nil until this command has started a server
	check := func(ctx context.Context) (done bool, _ error) {
		switch server, err := h.Running(); {
		case err != nil:
			return false, err
		case len(exited) > 0:
			return false, fmt.Errorf("the embedded Temporal server did not start (%w): %s", <-exited, lastError(h.path(logFile)))
		case server == nil && exited == nil:
			if err := h.CheckDiskSpace(); err != nil {
				return false, err
			}
			exited, err = spawn(h)
			if err != nil {
				return false, fmt.Errorf("start the embedded Temporal server: %w", err)
			}
		case server == nil, !server.Ready:
		case server.Background && exited == nil && ThisBuild().newerThan(server.Build) && h.CheckDiskSpace() == nil:
			_, err := StopServer(ctx, h) // its rollouts are in the database, and go on in the next
			return false, err
		default:
			ready = *server
		}
		return ready.Ready, nil
	}
	err := withStartLock(ctx, h, func() error {
		err := wait.PollUntilContextCancel(ctx, pollInterval, true, check)
		if wait.Interrupted(err) {
			return fmt.Errorf("the embedded Temporal server is not up (%w): see %s", err, h.path(logFile))
		}
		return err
	})
	return ready, err
}

// withStartLock keeps other commands from starting a server during the work.
func withStartLock(ctx context.Context, h Home, work func() error) error {
	lock := flock.New(h.path("start.lock"))
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return fmt.Errorf("wait for another command to start the server: %w", err)
	}
	return errors.Join(work(), lock.Unlock())
}

// spawn starts a server that outlives this process. The channel says why it has exited.
func spawn(h Home) (<-chan error, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// A server that was killed left itself marked as ready.
	stale := h.LastServer()
	stale.Ready = false
	if err := h.Announce(stale); err != nil {
		return nil, err
	}
	logPath := h.path(logFile)
	if info, err := os.Stat(logPath); err == nil && info.Size() > maxLogBytes {
		if err := os.Rename(logPath, logPath+".old"); err != nil {
			return nil, err
		}
	}
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // only the server writes, through its own copy
	server := exec.Command(program, "server", "--background")
	server.Dir, server.Stdout, server.Stderr, server.SysProcAttr = string(h), log, log, detached()
	server.Env = append(NeutralEnvironment(), folderVariable+"="+string(h))
	if err := server.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmp.Or(server.Wait(), errors.New("it was stopped")) }()
	return exited, nil
}

// NeutralEnvironment is the part of the environment that says nothing of who the caller is. A server keeps only
// this, so that one caller's AWS_PROFILE never reaches another's credential plugin.
func NeutralEnvironment() []string {
	neutral := []string{"PATH", "HOME", "TMPDIR", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "SYSTEMROOT", "USERPROFILE", "TEMP", "TMP"}
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(neutral, strings.ToUpper(name))
	})
}

// lastError is the last line of the log.
func lastError(logPath string) string {
	log, err := os.ReadFile(logPath)
	if err != nil {
		return err.Error()
	}
	text := strings.TrimSpace(string(log))
	return strings.TrimPrefix(text[strings.LastIndex(text, "\n")+1:], "Error: ")
}

// StopServer ends the home's server, and reports whether one was running.
func StopServer(ctx context.Context, h Home) (wasRunning bool, _ error) {
	var pid int
	var signalled bool
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (stopped bool, _ error) {
		server, err := h.Running()
		if err != nil || server == nil || signalled && server.PID != pid {
			return true, err
		}
		pid = server.PID
		// Until it is ready the file may still have the ID of an earlier server, which another process may have now.
		if !signalled && server.Ready {
			signalled = true
			if err := terminate(pid); err != nil {
				return false, fmt.Errorf("stop the server, process %d: %w", pid, err)
			}
		}
		return false, nil
	})
	if wait.Interrupted(err) {
		return true, fmt.Errorf("the server, process %d, has not stopped: %w", pid, err)
	}
	return signalled, err
}
