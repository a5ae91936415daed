// Package connect turns flags, files and the environment into connections to Kubernetes and Temporal.
package connect

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// ErrNoCluster is the lack of any kubeconfig.
var ErrNoCluster = errors.New("no cluster is configured: set KUBECONFIG, or give --kubeconfig or --context")

// Kubernetes is kubectl's connection flags.
type Kubernetes struct {
	*genericclioptions.ConfigFlags
	Flags *pflag.FlagSet
}

// NewKubernetes defines the flags.
func NewKubernetes() *Kubernetes {
	k := &Kubernetes{ConfigFlags: genericclioptions.NewConfigFlags(false), Flags: pflag.NewFlagSet("kubernetes", pflag.ContinueOnError)}
	k.AddFlags(k.Flags)
	k.Flags.Lookup("cluster").Usage = "With an external Temporal, the name that the cluster's workers were given; " +
		"else the kubeconfig cluster to use"
	return k
}

// Config resolves the flags and the kubeconfig, or else a pod's service account.
func (k *Kubernetes) Config() (*rest.Config, error) {
	loader := k.ToRawKubeConfigLoader()
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	// With nothing configured the library falls back to this address, where no cluster has listened for years.
	if config.Host == "http://localhost:8080" && *k.APIServer == "" {
		if raw, err := loader.RawConfig(); err != nil || raw.CurrentContext == "" && *k.Context == "" {
			return nil, ErrNoCluster
		}
	}
	return config, nil
}

// TakeCluster returns --cluster as the name of shared workers, and clears it, so that it selects no kubeconfig cluster.
func (k *Kubernetes) TakeCluster() string {
	name := *k.ClusterName
	k.ClusterName = new("")
	return name
}

// Given returns those of the named flags that were set.
func (k *Kubernetes) Given(names ...string) (given []string) {
	for _, name := range names {
		if k.Flags.Changed(name) {
			given = append(given, "--"+name)
		}
	}
	return given
}

// Portable writes a connection as a kubeconfig that works in another process, folder and environment.
func Portable(config *rest.Config) ([]byte, error) {
	config = rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, fmt.Errorf("read the kubeconfig's certificates: %w", err)
	}
	cluster := &clientcmdapi.Cluster{
		Server: config.Host, TLSServerName: config.ServerName, InsecureSkipTLSVerify: config.Insecure,
		CertificateAuthorityData: config.CAData, DisableCompression: config.DisableCompression,
	}
	user := &clientcmdapi.AuthInfo{
		ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
		Token: config.BearerToken, TokenFile: config.BearerTokenFile, Username: config.Username, Password: config.Password,
		Impersonate: config.Impersonate.UserName, ImpersonateUID: config.Impersonate.UID,
		ImpersonateGroups: config.Impersonate.Groups, ImpersonateUserExtra: config.Impersonate.Extra,
		AuthProvider: config.AuthProvider,
	}
	var proxyErr, pathErr, pluginErr error
	cluster.ProxyURL, proxyErr = proxyFor(config)
	if user.TokenFile != "" {
		user.TokenFile, pathErr = filepath.Abs(user.TokenFile)
	}
	if config.ExecProvider != nil {
		user.Exec, pluginErr = portablePlugin(*config.ExecProvider)
		if extension := config.ExecProvider.Config; extension != nil {
			cluster.Extensions = map[string]runtime.Object{"client.authentication.k8s.io/exec": extension}
		}
	}
	if err := cmp.Or(proxyErr, pathErr, pluginErr); err != nil {
		return nil, err
	}
	const name = "caller"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: cluster}, AuthInfos: map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts: map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}}, CurrentContext: name,
	})
}

func proxyFor(config *rest.Config) (string, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return "", err
	}
	choose := config.Proxy
	if choose == nil {
		choose = http.ProxyFromEnvironment
	}
	proxy, err := choose(&http.Request{URL: server})
	if err != nil || proxy == nil {
		return "", err
	}
	return proxy.String(), nil
}

// portablePlugin takes the whole environment along, since no list could name what every plugin reads.
func portablePlugin(plugin clientcmdapi.ExecConfig) (*clientcmdapi.ExecConfig, error) {
	command, err := exec.LookPath(plugin.Command)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig's credential plugin cannot run: %w. %s", err, plugin.InstallHint)
	}
	plugin.Command, err = filepath.Abs(command)
	var env []clientcmdapi.ExecEnvVar
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); name != "" {
			env = append(env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
		}
	}
	plugin.Env, plugin.InteractiveMode = append(env, plugin.Env...), clientcmdapi.NeverExecInteractiveMode
	return &plugin, err
}
