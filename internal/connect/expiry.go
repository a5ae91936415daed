package connect

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// TimeToRollBack is how long before its credentials expire a rollout gives up. It covers a drain and the usual grace period.
const TimeToRollBack = 2 * time.Minute

// Expiry is when a saved copy of the credentials stops working. It is zero if that is not known, or if they renew themselves.
func Expiry(config *rest.Config) time.Time {
	var ends []time.Time
	if config.BearerTokenFile != "" { // it is read again, and its writer may renew it
		return time.Time{}
	}
	if config.BearerToken != "" {
		ends = append(ends, tokenExpiry(config.BearerToken))
	}
	if config.CertFile != "" || len(config.CertData) > 0 {
		ends = append(ends, certificateExpiry(config))
	}
	if config.AuthProvider != nil {
		ends = append(ends, oidcExpiry(config.AuthProvider.Config))
	}
	if config.ExecProvider != nil {
		ends = append(ends, awsSessionExpiry(config.ExecProvider))
	}
	if len(ends) == 0 || slices.ContainsFunc(ends, time.Time.IsZero) {
		return time.Time{}
	}
	return slices.MaxFunc(ends, time.Time.Compare) // the API server takes whichever of them is valid
}

func tokenExpiry(token string) time.Time {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return time.Time{}
	}
	var claims struct {
		Expiry float64 `json:"exp"`
	}
	if data, err := base64.RawURLEncoding.DecodeString(parts[1]); err != nil || json.Unmarshal(data, &claims) != nil || claims.Expiry == 0 {
		return time.Time{}
	}
	return time.Unix(int64(claims.Expiry), 0)
}

func certificateExpiry(config *rest.Config) time.Time {
	config = rest.CopyConfig(config)
	if rest.LoadTLSFiles(config) != nil {
		return time.Time{}
	}
	if block, _ := pem.Decode(config.CertData); block != nil {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			return certificate.NotAfter
		}
	}
	return time.Time{}
}

func oidcExpiry(oidc map[string]string) time.Time {
	if oidc["refresh-token"] != "" {
		return time.Time{}
	}
	return tokenExpiry(oidc["id-token"])
}

// awsSessionExpiry is for AWS's plugins, which make tokens from a session in the environment unless they are given a profile.
// A plugin's own expirationTimestamp says nothing of that: it is the end of one token, after which the plugin runs again.
func awsSessionExpiry(plugin *clientcmdapi.ExecConfig) time.Time {
	hasProfile := slices.ContainsFunc(plugin.Args, func(arg string) bool { return strings.HasPrefix(arg, "--profile") })
	isAWS := slices.Contains([]string{"aws", "aws-iam-authenticator"}, strings.TrimSuffix(filepath.Base(plugin.Command), ".exe"))
	if !isAWS || hasProfile || variableOf(plugin, "AWS_SESSION_TOKEN") == "" {
		return time.Time{}
	}
	// It is zero if neither is set.
	end, _ := time.Parse(time.RFC3339, cmp.Or(variableOf(plugin, "AWS_CREDENTIAL_EXPIRATION"), variableOf(plugin, "AWS_SESSION_EXPIRATION")))
	return end
}

// variableOf is the value that the plugin gets when it runs.
func variableOf(plugin *clientcmdapi.ExecConfig, name string) string {
	for _, variable := range slices.Backward(plugin.Env) {
		if variable.Name == name {
			return variable.Value
		}
	}
	return os.Getenv(name)
}
