// Package sandbox runs a local Kubernetes cluster that needs neither Docker nor root.
//
// etcd, the API server and the controller manager are real. The node is simulated: a pod is an HTTP handler
// in the calling process, and acts as the tag of its image says (see Image).
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/serin-rollouts/serin/sandbox/internal/controlplane"
	"github.com/serin-rollouts/serin/sandbox/internal/gateway"
	"github.com/serin-rollouts/serin/sandbox/internal/programs"
)

// Annotations on a route that make the sandbox's gateway misbehave.
const (
	// GatewayLag is a duration by which changes take effect later than the status says.
	GatewayLag = gateway.Lag
	// GatewayStopped keeps the route as it is, status and all.
	GatewayStopped = gateway.Stopped
	// GatewayUnresolved names a Service that the gateway claims not to find.
	GatewayUnresolved = gateway.Unresolved
)

// Cluster is a running sandbox.
type Cluster struct {
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Proxy is the URL that leads to Services. A request's Host header picks one: a route's hostname, or SERVICE.NAMESPACE.
	Proxy string
	// Services is what answers at Proxy, for load that must cost little.
	Services http.Handler

	dir string
	log *log.Logger
	// pods returns what listens at a pod's address, or nil.
	pods func(netip.AddrPort) http.Handler

	mu    sync.Mutex
	stops []func() error
}

// Start returns a cluster that is ready for use. ctx bounds only the start; call Stop to end the cluster.
// It reports one-time installations and the node's errors to out.
func Start(ctx context.Context, out io.Writer) (*Cluster, error) {
	paths, err := programs.Find(ctx, out)
	if err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	dir, err := makeTempDir()
	if err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	c := &Cluster{dir: dir, log: log.New(out, "sandbox: ", 0)}
	c.onStop(func() error { return os.RemoveAll(dir) })
	if err := c.start(ctx, paths); err != nil {
		return nil, errors.Join(fmt.Errorf("start the sandbox: %w", err), c.Stop())
	}
	return c, nil
}

// Stop ends the cluster and removes its files. Further calls do nothing.
func (c *Cluster) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, stop := range slices.Backward(c.stops) {
		errs = append(errs, stop())
	}
	c.stops = nil
	return errors.Join(errs...)
}

func (c *Cluster) onStop(stop func() error) { c.stops = append(c.stops, stop) }

// makeTempDir leaves room for the tunnel's socket, whose whole path may have only about 100 bytes.
func makeTempDir() (string, error) {
	const longestParent = 60
	parent := os.TempDir()
	if len(parent) > longestParent || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "serin-sandbox-")
}

// The HPA controller's flags of these names, which are far below their defaults.
const (
	InitialReadinessDelay = controlplane.InitialReadinessDelay
	CPUInitialization     = controlplane.CPUInitialization
)
