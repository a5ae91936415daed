package e2e

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/serin-rollouts/serin/internal/kube"
)

// deployed is the ServiceAccount of deploy/cluster. Every command runs as that, unless a test says otherwise.
var deployed struct {
	*kube.Client
	kubeconfig string
}

func kustomize(overlay string) ([]*resource.Resource, error) {
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), "../deploy/"+overlay)
	if err != nil {
		return nil, err
	}
	return built.Resources(), nil
}

func applyObject(ctx context.Context, object *resource.Resource, dryRun ...string) error {
	entry, err := cluster.Catalog().Find(object.GetApiVersion(), object.GetKind())
	data, jsonErr := object.MarshalJSON()
	if err := errors.Join(err, jsonErr); err != nil {
		return err
	}
	_, err = cluster.Any(entry.Kind, object.GetNamespace()).Patch(ctx, object.GetName(), types.ApplyPatchType, data,
		metav1.PatchOptions{FieldManager: team, FieldValidation: "Strict", DryRun: dryRun})
	return err
}

func deployAccount(ctx context.Context) error {
	objects, err := kustomize("cluster")
	if err != nil {
		return err
	}
	for _, object := range objects {
		var dryRun []string
		if object.GetKind() == "Deployment" { // there is no such image
			dryRun = []string{metav1.DryRunAll}
		}
		if err := applyObject(ctx, object, dryRun...); err != nil {
			return err
		}
	}
	if err := logIn(ctx); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, pollEvery, patience, true, func(ctx context.Context) (bool, error) {
		_, err := deployed.AppsV1().Deployments("").List(ctx, metav1.ListOptions{Limit: 1})
		return err == nil, nil
	})
}

func logIn(ctx context.Context) error {
	const lifetime = 24 * time.Hour // a rollout whose holds outlast it is refused
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))}}
	issued, err := cluster.CoreV1().ServiceAccounts("serin").CreateToken(ctx, "serin", request, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	deployed.kubeconfig = filepath.Join(workDir, "kubeconfig")
	if err := writeKubeconfig(deployed.kubeconfig, &clientcmdapi.AuthInfo{Token: issued.Status.Token}); err != nil {
		return err
	}
	deployed.Client, err = clientOf(deployed.kubeconfig)
	return err
}

func writeKubeconfig(path string, user *clientcmdapi.AuthInfo) error {
	config, err := clientcmd.LoadFromFile(cluster.kubeconfig)
	if err != nil {
		return err
	}
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = user
	return errors.Join(clientcmd.ResolveLocalPaths(config), clientcmd.WriteToFile(*config, path))
}

func clientOf(kubeconfig string) (*kube.Client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	return kube.NewClient(config)
}
