package controlplane

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// The programs run in the folder that has these files.
const (
	certificateFile = "tls.crt"
	keyFile         = "tls.key"
	tokensFile      = "tokens.csv"
	egressFile      = "egress.yaml"
	kubeconfigFile  = "kubeconfig"
)

const egressSettings = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection:
      proxyProtocol: HTTPConnect
      transport:
        uds: {udsName: %q}
`

// Certificate is the one for 127.0.0.1 that StartAPI has made. It serves all of a sandbox's TLS.
func (c *ControlPlane) Certificate() (tls.Certificate, error) {
	return tls.LoadX509KeyPair(filepath.Join(c.dir, certificateFile), filepath.Join(c.dir, keyFile))
}

func writeSettings(dir, serverURL, tunnelSocket string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	const name = "sandbox"
	token := rand.Text()
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: serverURL, CertificateAuthorityData: certificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: "admin"}},
		CurrentContext: name,
	}
	write := func(file string, content []byte) error { return os.WriteFile(filepath.Join(dir, file), content, 0o600) }
	return errors.Join(
		write(certificateFile, certificate),
		write(keyFile, key),
		write(tokensFile, []byte(token+",admin,admin,system:masters\n")),
		write(egressFile, fmt.Appendf(nil, egressSettings, tunnelSocket)),
		clientcmd.WriteToFile(kubeconfig, filepath.Join(dir, kubeconfigFile)),
	)
}
