// Package crd installs other projects' CRDs from their Go modules.
package crd

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"
)

// ModuleDir downloads a module, in the version that the go.mod in that folder of Serin's source pins.
func ModuleDir(ctx context.Context, pinnedIn, module string) (string, error) {
	source, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/serin-rollouts/serin").Output()
	if err != nil {
		return "", fmt.Errorf("find Serin's source, inside which the sandbox must be run: %w", err)
	}
	download := exec.CommandContext(ctx, "go", "mod", "download", "-json", module)
	download.Dir, download.Env = filepath.Join(strings.TrimSpace(string(source)), pinnedIn), append(os.Environ(), "GOWORK=off")
	described, err := download.Output()
	var found struct{ Dir string }
	if err == nil {
		err = json.Unmarshal(described, &found)
	}
	if err != nil {
		return "", fmt.Errorf("download %s: %w: %s", module, err, described)
	}
	return found.Dir, nil
}

// Install takes a definition in YAML.
func Install(ctx context.Context, client kubernetes.Interface, definition []byte) error {
	body, err := yaml.YAMLToJSON(definition)
	if err != nil {
		return err
	}
	return client.Discovery().RESTClient().Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
}
