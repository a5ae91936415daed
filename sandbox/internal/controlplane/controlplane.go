// Package controlplane runs the real etcd, API server and controller manager as child processes.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/serin-rollouts/serin/sandbox/internal/programs"
)

// ControlPlane is the three programs, and the folder that has their settings, data and logs.
type ControlPlane struct {
	dir      string
	programs programs.Paths
	children []*child
}

// New returns a control plane that has started nothing yet.
func New(dir string, paths programs.Paths) *ControlPlane {
	return &ControlPlane{dir: dir, programs: paths}
}

// Kubeconfig is the path of an administrator's kubeconfig, which StartAPI writes.
func (c *ControlPlane) Kubeconfig() string { return filepath.Join(c.dir, kubeconfigFile) }

// StartAPI starts etcd and the API server, without waiting for them. The API server reaches pods, the
// kubelet and aggregated APIs only through the HTTP CONNECT proxy at tunnelSocket.
func (c *ControlPlane) StartAPI(tunnelSocket string) (*rest.Config, error) {
	ports, err := freePorts(3)
	if err != nil {
		return nil, fmt.Errorf("find free ports: %w", err)
	}
	etcdURL, peerURL, apiPort := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1], ports[2]
	if err := writeSettings(c.dir, "https://127.0.0.1:"+apiPort, tunnelSocket); err != nil {
		return nil, fmt.Errorf("write the control plane's settings: %w", err)
	}
	if err := c.start(c.programs.Etcd, etcdFlags(etcdURL, peerURL)); err != nil {
		return nil, err
	}
	if err := c.start(c.programs.APIServer, apiServerFlags(etcdURL, apiPort)); err != nil {
		return nil, err
	}
	return clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
}

// StartControllers starts the controller manager, without waiting for it.
func (c *ControlPlane) StartControllers() error {
	return c.start(c.programs.ControllerManager, controllerManagerFlags())
}

func (c *ControlPlane) start(program string, flags []string) error {
	started, err := startChild(c.dir, program, flags)
	if err != nil {
		return fmt.Errorf("start %s: %w", program, err)
	}
	c.children = append(c.children, started)
	return nil
}

// Await repeats attempt until it succeeds. It gives up when ctx ends or one of the programs has exited.
func (c *ControlPlane) Await(ctx context.Context, what string, attempt func(context.Context) error) error {
	var lastErr error
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		lastErr = attempt(ctx)
		for _, started := range c.children {
			if err := started.failure(); err != nil && lastErr != nil {
				return false, err
			}
		}
		return lastErr == nil, nil
	})
	if err != nil {
		return fmt.Errorf("wait for %s: %w; last attempt: %w", what, err, lastErr)
	}
	return nil
}

// Stop kills the programs. Their data is thrown away, so a graceful end would only cost seconds.
func (c *ControlPlane) Stop() error {
	var errs []error
	for _, started := range slices.Backward(c.children) {
		errs = append(errs, started.kill())
	}
	return errors.Join(errs...)
}

// freePorts holds each port until it has all, so that they differ.
func freePorts(count int) (ports []string, err error) {
	for range count {
		listener, listenErr := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if listenErr != nil {
			return nil, listenErr
		}
		defer func() { err = errors.Join(err, listener.Close()) }()
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
