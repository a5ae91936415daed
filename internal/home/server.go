package home

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"
)

const (
	// TemporalNamespace is the one namespace of the embedded server.
	TemporalNamespace = "default"
	pollInterval      = 20 * time.Millisecond
	// claimTimeout allows for a command that holds the lock for an instant, to see whether it is free.
	claimTimeout = 500 * time.Millisecond
)

// Server says where a home's server listens.
type Server struct {
	PID      int    `json:"pid"`
	Temporal string `json:"temporal"`
	// UI is a link with a secret in it.
	UI    string `json:"ui"`
	Build Build  `json:"build"`
	// Background servers are replaced by a newer build.
	Background bool `json:"background,omitempty"`
	// Ready is false before it serves and once it is stopping. Temporal's address stays, to be used again.
	Ready bool `json:"ready"`
}

// ServeOptions are what a command hands to the embedded server, which slim programs do not link.
type ServeOptions struct {
	Home   Home
	Logger *zap.Logger
	// IdleFor is how long the server outlives its last use. 0 is for ever.
	IdleFor time.Duration
	// OnlyTidy starts no server, and removes the saved connections that no running workflow has.
	OnlyTidy bool
	// Watch starts rollouts for opted-in Deployments, in these Namespaces or else in all.
	Watch      bool
	Namespaces []string
}

// Claim makes the caller the home's one server until its process ends. It returns what the last one was.
func (h Home) Claim(ctx context.Context) (release func() error, previous Server, _ error) {
	if err := h.Create(); err != nil {
		return nil, previous, err
	}
	lock := flock.New(h.path("server.lock"))
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, pollInterval); errors.Is(err, context.DeadlineExceeded) {
		return nil, previous, fmt.Errorf("a server is already running for %s: use it, or end it with `serin server stop`", h)
	} else if err != nil {
		return nil, previous, fmt.Errorf("lock %s: %w", h, err)
	}
	previous = h.LastServer()
	release = func() error { return errors.Join(removeIfThere(h.path("server.pid")), lock.Unlock()) }
	starting := Server{PID: os.Getpid(), Temporal: previous.Temporal}
	err := errors.Join(h.createKeys(), h.Announce(starting), writeFile(h.path("server.pid"), fmt.Appendln(nil, starting.PID)))
	if err != nil {
		return nil, previous, errors.Join(err, release())
	}
	return release, previous, nil
}

// Announce tells commands of the server. Only the holder of the server's lock may call it.
func (h Home) Announce(server Server) error {
	data, err := json.Marshal(server)
	if err != nil {
		return err
	}
	return writeFile(h.path("server.json"), data)
}

// LastServer is empty if the file is missing or damaged: the next server writes it anew.
func (h Home) LastServer() Server {
	var server Server
	if data, err := os.ReadFile(h.path("server.json")); err != nil || json.Unmarshal(data, &server) != nil {
		return Server{}
	}
	return server
}

// Running returns the server that holds the lock, or nil. A process ID could not tell, since it may be reused.
func (h Home) Running() (*Server, error) {
	lock := flock.New(h.path("server.lock"))
	free, err := lock.TryRLock()
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("look for a server in %s: %w", h, err)
	case free:
		return nil, lock.Unlock()
	}
	return new(h.LastServer()), nil
}

// WhileStopped does the work while no command can start a server. It does nothing if one runs, or there is no home.
func (h Home) WhileStopped(ctx context.Context, work func() error) error {
	if _, err := os.Stat(string(h)); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return withStartLock(ctx, h, func() error {
		if server, err := h.Running(); err != nil || server != nil {
			return err
		}
		return work()
	})
}
