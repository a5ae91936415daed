package home

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"

	"golang.org/x/net/http/httpproxy"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/spec"
)

const (
	variablesSuffix                = ".env"
	httpProxy, httpsProxy, noProxy = "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"
)

// SaveWithVariables also keeps the caller's proxy, and its values of the environment variables that the secrets name.
func (c *Connections) SaveWithVariables(key string, kubeconfig []byte, secrets []spec.Secret) error {
	proxy := httpproxy.FromEnvironment()
	values := map[string]string{httpProxy: proxy.HTTPProxy, httpsProxy: proxy.HTTPSProxy, noProxy: proxy.NoProxy}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	for _, secret := range secrets {
		if value, set := os.LookupEnv(secret.Env); set {
			values[secret.Env] = value
		}
		if secret.Env == spec.AWSCredentials { // the server may have been started with another profile, or none
			found, err := connect.AWSCredentials()
			if err != nil {
				return invalid("%v", err)
			}
			values[secret.Env] = found
		}
	}
	return errors.Join(c.Save(key, kubeconfig), c.saveVariables(key, values))
}

func (c *Connections) saveVariables(key string, values map[string]string) error {
	path, err := c.path(key)
	if err != nil {
		return err
	}
	if len(values) == 0 { // the default connection may have had some
		return removeIfThere(path + variablesSuffix)
	}
	data, err := json.Marshal(values)
	if err != nil {
		return err
	}
	return writeFile(path+variablesSuffix, data)
}

func (c *Connections) variables(key string) (values map[string]string, _ error) {
	path, err := c.path(key)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path + variablesSuffix)
	if err == nil {
		err = json.Unmarshal(data, &values)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("read the saved variables: %w", err)
	}
	return values, nil
}

// Secret reads a file, or a variable as the rollout's caller had it.
func (c *Connections) Secret(key string, secret spec.Secret, _ string) (string, error) {
	values, err := c.variables(key)
	if err != nil {
		return "", err
	}
	return connect.Secret(secret, func(name string) string { return values[name] })
}

// Proxy is the one that the rollout's caller would have used.
func (c *Connections) Proxy(key string, request *http.Request) (*url.URL, error) {
	values, err := c.variables(key)
	if err != nil {
		return nil, err
	}
	proxy := httpproxy.Config{HTTPProxy: values[httpProxy], HTTPSProxy: values[httpsProxy], NoProxy: values[noProxy]}
	return proxy.ProxyFunc()(request.URL)
}

// Permit allows all, since callers could make the calls themselves.
func (*Connections) Permit(string) error { return nil }
