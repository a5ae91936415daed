package home

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// DefaultKey is the connection for rollouts that are started from Temporal's own UI or CLI.
const DefaultKey = "default"

// WatcherKey is the connection of `serin server --watch`. Each of its rollouts gets a copy.
const WatcherKey = "watcher"

// isServers reports whether the connection belongs to the server, and not to one rollout.
func isServers(key string) bool { return key == DefaultKey || key == WatcherKey }

// Keys come from workflow inputs, and become file names.
var validKey = regexp.MustCompile(`^[a-z0-9]{1,64}$`)

// NewKey names a connection that is yet to be saved.
func NewKey() string { return strings.ToLower(rand.Text()) }

// Connections are callers' kubeconfigs, one file for each rollout. The workflow carries only the key.
type Connections struct {
	home Home

	mu      sync.Mutex
	clients map[string]cachedClient
}

type cachedClient struct {
	kubeconfig []byte
	client     *kube.Client
}

// Connections opens the home's saved connections.
func (h Home) Connections() *Connections {
	return &Connections{home: h, clients: map[string]cachedClient{}}
}

func (c *Connections) path(key string) (string, error) {
	if !validKey.MatchString(key) {
		return "", invalid("%q is not the key of a saved connection: leave `connection` out of the input", key)
	}
	return filepath.Join(c.home.connectionsDir(), key), nil
}

func invalid(format string, args ...any) error {
	return verdict.New(spec.Refused, spec.CauseInvalid, format, args...)
}

// Save writes a kubeconfig under the key.
func (c *Connections) Save(key string, kubeconfig []byte) error {
	path, err := c.path(key)
	if err == nil {
		err = c.home.Create()
	}
	if err == nil {
		err = writeFile(path, kubeconfig)
	}
	return err
}

// Read returns the kubeconfig that is saved under the key.
func (c *Connections) Read(key string) ([]byte, error) {
	path, err := c.path(key)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// Pin returns the key of a connection that lasts as long as the rollout. It copies the default connection, which may
// change while the rollout runs, and a release's, which the rollout must not remove when it ends.
func (c *Connections) Pin(wanted protocol.Connection) (string, error) {
	key := cmp.Or(wanted.Key, DefaultKey)
	kubeconfig, err := c.Read(key)
	switch {
	case errors.Is(err, os.ErrNotExist) && key != DefaultKey:
		return "", invalid("the saved connection went when its rollout ended: run the command again, or leave `connection` out of the input")
	case errors.Is(err, os.ErrNotExist):
		return "", invalid("this server has no credentials for rollouts that are started from Temporal: " +
			"run `serin server env` or `serin ui` with the kubeconfig to use")
	case err != nil, key != DefaultKey && !wanted.Lent:
		return key, err
	}
	own := NewKey()
	values, err := c.variables(key)
	return own, errors.Join(err, c.Save(own, kubeconfig), c.saveVariables(own, values))
}

// Client picks up renewed credentials while it is in use.
// After a renewal callers still get a new client, because the old one's watches may be backing off.
func (c *Connections) Client(key string) (*kube.Client, error) {
	kubeconfig, err := c.Read(key)
	if err != nil {
		return nil, fmt.Errorf("read the saved connection: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached := c.clients[key]; bytes.Equal(cached.kubeconfig, kubeconfig) && cached.client != nil {
		return cached.client, nil
	}
	client, err := kube.NewRenewingClient(func() ([]byte, error) { return c.Read(key) })
	if err != nil {
		return nil, fmt.Errorf("read the saved connection: %w", err)
	}
	c.clients[key] = cachedClient{kubeconfig, client}
	return client, nil
}

// Forget removes a connection.
func (c *Connections) Forget(key string) error {
	path, err := c.path(key)
	if err != nil {
		return nil // nothing can be saved under such a key
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.clients, key)
	return errors.Join(removeIfThere(path), removeIfThere(path+variablesSuffix))
}

// Sweep removes what terminated rollouts and killed commands left. Call it only while no rollout runs.
func (c *Connections) Sweep(savedBefore time.Time) error {
	entries, err := os.ReadDir(c.home.connectionsDir())
	for _, entry := range entries {
		info, statErr := entry.Info()
		if statErr == nil && !isServers(strings.TrimSuffix(entry.Name(), variablesSuffix)) && info.ModTime().Before(savedBefore) {
			err = errors.Join(err, c.Forget(entry.Name()), removeIfThere(filepath.Join(c.home.connectionsDir(), entry.Name())))
		}
	}
	return err
}

// KeepOnly removes the server's own connections, half-written files, and each connection that is known not to be in use.
func (c *Connections) KeepOnly(isInUse func(key string) (bool, error)) error {
	entries, failure := os.ReadDir(c.home.connectionsDir())
	if errors.Is(failure, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if key := strings.TrimSuffix(entry.Name(), variablesSuffix); !isServers(key) && validKey.MatchString(key) {
			if used, err := isInUse(key); used || err != nil {
				failure = cmp.Or(failure, err)
				continue
			}
		}
		failure = errors.Join(failure, removeIfThere(filepath.Join(c.home.connectionsDir(), entry.Name())))
	}
	return failure
}
