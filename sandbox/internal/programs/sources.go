package programs

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/serin-rollouts/serin/sandbox/internal/progress"
)

const (
	mainModule = "github.com/serin-rollouts/serin"

	// These repeat sandbox/programs/go.mod, so that finding a finished build needs no source tree.
	kubernetesMinor   = "34"
	kubernetesRelease = "1." + kubernetesMinor
	kubernetesVersion = "v" + kubernetesRelease + ".3"
)

// A suite is programs that are installed together.
type suite struct {
	title, folder string
	packages      []string
	// module is the folder, below sandbox/programs, of the go.mod that pins them.
	module   string
	programs []program
}

type program struct{ name, pkg string }

var (
	controlPlane = suite{
		title: "etcd and Kubernetes " + kubernetesRelease, folder: "kubernetes-" + kubernetesVersion,
		packages: []string{"etcd", "kubernetes-server=" + kubernetesRelease},
		programs: []program{
			{"etcd", "go.etcd.io/etcd/server/v3"},
			{"kube-apiserver", "k8s.io/kubernetes/cmd/kube-apiserver"},
			{"kube-controller-manager", "k8s.io/kubernetes/cmd/kube-controller-manager"},
		},
	}
	prometheus = suite{
		title: "Prometheus", folder: "prometheus", packages: []string{"prometheus"}, module: "prometheus",
		programs: []program{{"prometheus", "github.com/prometheus/prometheus/cmd/prometheus"}},
	}
)

func (s suite) fromConda(root string) installation {
	return installation{filepath.Join(root, "conda-"+s.folder), "installing " + s.title + " from conda-forge", s.installPackages}
}

func (s suite) installPackages(ctx context.Context, dir string, log io.Writer) error {
	args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "-c", "conda-forge"}
	return progress.Run(exec.CommandContext(ctx, "micromamba", append(args, s.packages...)...), "installing "+s.title, log)
}

func (s suite) fromModules(root string) installation {
	task := "building " + s.title + " from Go modules, which takes minutes (micromamba on PATH would download a build)"
	return installation{filepath.Join(root, "modules-"+s.folder), task, s.buildModules}
}

func (s suite) buildModules(ctx context.Context, dir string, log io.Writer) error {
	repository, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", mainModule).Output()
	if err != nil {
		return fmt.Errorf("find Serin's source, inside which the sandbox must first be run: %w", err)
	}
	for i, program := range s.programs {
		// The tags leave out Prometheus's service discovery for every cloud, which is most of its build.
		build := exec.CommandContext(ctx, "go", "build", "-v", "-buildvcs=false", "-tags", "remove_all_sd,enable_kubernetes_sd",
			"-ldflags", linkerFlags(), "-o", filepath.Join(dir, "bin", program.name), program.pkg)
		build.Dir = filepath.Join(strings.TrimSpace(string(repository)), "sandbox", "programs", s.module)
		build.Env = append(os.Environ(), "GOWORK=off")
		if err := progress.Run(build, fmt.Sprintf("building %s (%d of %d)", program.name, i+1, len(s.programs)), log); err != nil {
			return err
		}
	}
	return nil
}

// linkerFlags stamps the version as Kubernetes' own build does. Without it the API server reports v0.0.0.
func linkerFlags() string {
	const stamp = " -X k8s.io/component-base/version."
	return "-s -w" + stamp + "gitVersion=" + kubernetesVersion + stamp + "gitMajor=1" + stamp + "gitMinor=" + kubernetesMinor
}
