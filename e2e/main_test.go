// Package e2e runs the serin command against a real API server: the sandbox's, or any other (see docs/development.md).
package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/logs"
	"github.com/serin-rollouts/serin/sandbox"
)

// cluster is all that the tests know of the one they run on.
var cluster struct {
	*kube.Client
	kubeconfig string
	image      string
	// Requests go through proxy on the sandbox, and are sent by loadCommand elsewhere.
	proxy       string
	loadCommand []string
	// gateway is the NAMESPACE/NAME of the one that answers at gatewayURL.
	gateway, gatewayURL string
	sandbox             *sandbox.Cluster
}

// workDir holds the programs under test, and the home that most tests share.
var workDir string

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	logs.New(io.Discard, zap.ErrorLevel) // client-go complains of every watch that a test's end cuts
	workDir, err = os.MkdirTemp("", "serin-e2e-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(workDir)) }()
	build := exec.Command("go", "build", "-o", workDir, "..", "../starter", "../worker", "../examples/child")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w\n%s", err, output)
	}
	stop, err := findCluster()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopServer(sharedHome()), stop(), stopSecondCluster()) }()
	cluster.Client, err = clientOf(cluster.kubeconfig)
	if err != nil {
		return err
	}
	if err := deployAccount(context.Background()); err != nil {
		return fmt.Errorf("apply deploy/cluster: %w", err)
	}
	m.Run()
	printFigures()
	if *saveHistories != "" {
		return saveHistoriesOfEachKind(context.Background(), *saveHistories)
	}
	return nil
}

func findCluster() (stop func() error, _ error) {
	cluster.kubeconfig = os.Getenv("SERIN_E2E_KUBECONFIG")
	if cluster.kubeconfig != "" {
		cluster.image, cluster.loadCommand = os.Getenv("SERIN_E2E_IMAGE"), strings.Fields(os.Getenv("SERIN_E2E_LOAD"))
		if cluster.image == "" || len(cluster.loadCommand) == 0 {
			return nil, errors.New("SERIN_E2E_KUBECONFIG needs SERIN_E2E_IMAGE and SERIN_E2E_LOAD too")
		}
		cluster.gateway, cluster.gatewayURL = os.Getenv("SERIN_E2E_GATEWAY"), os.Getenv("SERIN_E2E_GATEWAY_URL")
		return func() error { return nil }, nil
	}
	started, err := sandbox.Start(context.Background(), os.Stderr)
	if err != nil {
		return nil, err
	}
	cluster.kubeconfig, cluster.image, cluster.proxy = started.Kubeconfig, sandbox.Image, started.Proxy
	cluster.sandbox, cluster.gateway, cluster.gatewayURL = started, "default/sandbox", started.Proxy
	return started.Stop, nil
}

func image(tag string) string { return cluster.image + ":" + tag }

func onlyOnSandbox(t testing.TB, why string) {
	t.Helper()
	if cluster.proxy == "" {
		t.Skip("needs the sandbox: " + why)
	}
}

// takesLong keeps a test out of `make test`. `make test-all` runs it.
func takesLong(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes long: run make test-all")
	}
}

func sharedHome() string { return filepath.Join(workDir, "home") }

func stopServer(home string) error {
	stop := exec.Command(filepath.Join(workDir, "serin"), "server", "stop")
	stop.Env = []string{"SERIN_HOME=" + home}
	if output, err := stop.CombinedOutput(); err != nil {
		return fmt.Errorf("stop the server: %w\n%s", err, output)
	}
	return nil
}
