package gateway

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/kubernetes"

	"github.com/serin-rollouts/serin/sandbox/internal/crd"
)

// InstallCRDs takes the real ones from Gateway API's Go module.
func InstallCRDs(ctx context.Context, client kubernetes.Interface) error {
	dir, err := crd.ModuleDir(ctx, ".", "sigs.k8s.io/gateway-api")
	if err != nil {
		return err
	}
	for _, resource := range Resources {
		definition, err := os.ReadFile(filepath.Join(dir, "config", "crd", "standard", resource.Group+"_"+resource.Resource+".yaml"))
		if err == nil {
			err = crd.Install(ctx, client, definition)
		}
		if err != nil {
			return fmt.Errorf("install %s: %w", resource.Resource, err)
		}
	}
	return nil
}
