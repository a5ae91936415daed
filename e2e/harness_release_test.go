package e2e

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/sandbox"
	"github.com/serin-rollouts/serin/spec"
)

// second is another sandbox, started by the first test that needs it.
var second struct {
	once sync.Once
	*sandbox.Cluster
	client *kube.Client
	err    error
}

func stopSecondCluster() error {
	if second.Cluster == nil {
		return nil
	}
	return second.Stop()
}

// fleet is a namespace on two clusters, as the contexts eu and us. The way to us can be cut.
type fleet struct {
	*shop
	clusters map[string]*kube.Client
	toUS     *relay
}

func newFleet(t *testing.T) *fleet {
	onlyOnSandbox(t, "it starts a second one")
	s := newShop(t)
	second.once.Do(func() {
		second.Cluster, second.err = sandbox.Start(context.Background(), os.Stderr)
		if second.err == nil {
			second.client, second.err = clientOf(second.Kubeconfig)
		}
	})
	require.NoError(t, second.err)
	create(s, second.client.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: named(s.namespace)})
	server, err := url.Parse(second.client.Config.Host)
	require.NoError(t, err)
	f := &fleet{shop: s, clusters: map[string]*kube.Client{"eu": cluster.Client, "us": second.client}, toUS: s.cuttable(server.Host)}
	merged := clientcmdapi.NewConfig()
	for name, path := range map[string]string{"eu": deployed.kubeconfig, "us": second.Kubeconfig} {
		config, err := clientcmd.LoadFromFile(path)
		require.NoError(t, err)
		require.NoError(t, clientcmd.ResolveLocalPaths(config))
		own := config.Contexts[config.CurrentContext]
		merged.Clusters[name], merged.AuthInfos[name] = config.Clusters[own.Cluster], config.AuthInfos[own.AuthInfo]
		merged.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: s.namespace}
	}
	merged.CurrentContext, merged.Clusters["us"].Server = "eu", "https://"+f.toUS.Addr().String()
	s.kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*merged, s.kubeconfig))
	return f
}

// open gives both clusters each of the Deployments, with one pod.
func (f *fleet) open(names ...string) *fleet {
	for _, client := range f.clusters {
		for _, name := range names {
			f.addSmallShop(client, name)
		}
	}
	for place, client := range f.clusters {
		for _, name := range names {
			f.eventually(name+" serves in "+place, func() bool {
				deployment, err := client.AppsV1().Deployments(f.namespace).Get(f.Context(), name, metav1.GetOptions{})
				return err == nil && deployment.Status.AvailableReplicas == 1
			})
		}
	}
	return f
}

func (f *fleet) start(fields string, flags ...string) *command {
	return f.serin(append([]string{"rollout", "-o", "json", "-f", f.file("release.yaml",
		fmt.Sprintf(`{apiVersion: serin.dev/v1, kind: Release, metadata: {name: %s},
		spec: {rollout: {image: %q, steps: [{weight: 50}], hold: 1s, checkMode: health}, %s}}`, f.namespace, image("v2"), fields))}, flags...)...)
}

func (f *fleet) steer(verb string) *command {
	return f.serin(verb, "release/"+f.namespace, "-o", "json")
}

// state is "TAG in generation N" for each "CONTEXT NAME", once no rollout has anything left.
func (f *fleet) state() map[string]string {
	state := map[string]string{}
	for place, client := range f.clusters {
		leases, err := client.CoordinationV1().Leases(f.namespace).List(f.Context(), ofSerin)
		require.NoError(f, err)
		require.Empty(f, leases.Items)
		deployments, err := client.AppsV1().Deployments(f.namespace).List(f.Context(), metav1.ListOptions{})
		require.NoError(f, err)
		for _, deployment := range deployments.Items {
			state[place+" "+deployment.Name] = fmt.Sprint(deployment.Spec.Template.Spec.Containers[0].Image[len(image("")):],
				" in generation ", deployment.Generation)
		}
	}
	return state
}

const untouched, released, undone = "v1 in generation 1", "v2 in generation 2", "v1 in generation 3"

func outcomes(status spec.Status) (each []string) {
	for _, target := range status.Targets {
		each = append(each, string(target.Outcome)+"/"+string(target.Cause))
	}
	return each
}
