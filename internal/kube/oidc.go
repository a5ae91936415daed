package kube

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as kubectl has it
	"k8s.io/client-go/rest"
)

// separateLogin gives each login its own auth provider. client-go keeps one in a process for each address, issuer and client ID,
// with the tokens of whoever came first. It uses the address only as that key, so a digest of the tokens can go into it.
func separateLogin(config *rest.Config) error {
	if config.AuthProvider == nil || config.ExecProvider != nil { // client-go refuses the two together
		return nil
	}
	login, err := json.Marshal(config.AuthProvider.Config)
	if err != nil {
		return err
	}
	key := fmt.Sprintf("%s#%x", config.Host, sha256.Sum256(login))
	provider, err := rest.GetAuthProvider(key, config.AuthProvider, config.AuthConfigPersister)
	if err != nil {
		return err
	}
	config.AuthProvider = nil
	config.Wrap(provider.WrapTransport)
	return nil
}
