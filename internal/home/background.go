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
)

const (
	startTimeout = time.Minute
	// longestLog is the size at which the next server starts a new log.
	longestLog = 10 << 20
)

// Ensure returns the home's server, and starts one in the background if none runs, or only an older build.
func (h Home) Ensure(ctx context.Context) (_ Server, err error) {
	if err := h.Create(); err != nil {
		return Server{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	turn, err := h.takeTurn(ctx)
	if err != nil {
		return Server{}, err
	}
	defer func() { err = errors.Join(err, turn.Unlock()) }()

	var exited <-chan error
	for {
		server, err := h.Running()
		switch {
		case err != nil:
			return Server{}, err
		case server != nil && server.Ready && server.Background && exited == nil && ThisBuild().newerThan(server.Build) && h.CheckRoom() == nil:
			if _, err := h.Stop(ctx); err != nil { // its rollouts are in the database, and go on in the next
				return Server{}, err
			}
		case server != nil && server.Ready:
			return *server, nil
		case server == nil && exited == nil:
			if err := h.CheckRoom(); err != nil {
				return Server{}, err
			}
			if exited, err = h.spawn(); err != nil {
				return Server{}, fmt.Errorf("start the embedded Temporal server: %w", err)
			}
		}
		select {
		case <-ctx.Done():
			return Server{}, fmt.Errorf("the embedded Temporal server is not up (%w): see %s", ctx.Err(), h.Log())
		case err := <-exited:
			return Server{}, fmt.Errorf("the embedded Temporal server did not start (%w): %s", err, strings.TrimPrefix(h.lastLogLine(), "Error: "))
		case <-time.After(pollEvery):
		}
	}
}

// takeTurn keeps other commands from starting a server.
func (h Home) takeTurn(ctx context.Context) (*flock.Flock, error) {
	turn := flock.New(h.path("start.lock"))
	if _, err := turn.TryLockContext(ctx, pollEvery); err != nil {
		return nil, fmt.Errorf("wait for another command to start the server: %w", err)
	}
	return turn, nil
}

// WhileStopped does the work while no command can start a server. It does nothing if one runs, or there is no home.
func (h Home) WhileStopped(ctx context.Context, work func() error) (err error) {
	turn, err := h.takeTurn(ctx)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, turn.Unlock()) }()
	if server, err := h.Running(); err != nil || server != nil {
		return err
	}
	return work()
}

func (h Home) spawn() (<-chan error, error) {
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
	if info, err := os.Stat(h.Log()); err == nil && info.Size() > longestLog {
		if err := os.Rename(h.Log(), h.Log()+".old"); err != nil {
			return nil, err
		}
	}
	log, err := os.OpenFile(h.Log(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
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

func (h Home) lastLogLine() string {
	log, err := os.ReadFile(h.Log())
	if err != nil {
		return err.Error()
	}
	text := strings.TrimSpace(string(log))
	return text[strings.LastIndex(text, "\n")+1:]
}

// Stop ends the home's server, and reports whether one was running.
func (h Home) Stop(ctx context.Context) (wasRunning bool, _ error) {
	for asked := 0; ; {
		server, err := h.Running()
		if err != nil || server == nil || asked != 0 && server.PID != asked {
			return asked != 0, err
		}
		// Until it is ready the file may still have the ID of an earlier server, which another process may have now.
		if asked == 0 && server.Ready {
			if err := terminate(server.PID); err != nil {
				return true, fmt.Errorf("stop the server, process %d: %w", server.PID, err)
			}
			asked = server.PID
		}
		select {
		case <-ctx.Done():
			return true, fmt.Errorf("the server, process %d, has not stopped: %w", server.PID, ctx.Err())
		case <-time.After(pollEvery):
		}
	}
}
