package metrics

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	promconfig "github.com/prometheus/common/config"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"k8s.io/client-go/util/cert"

	"github.com/serin-rollouts/serin/spec"
)

// Secrets gives the value of a file or a variable on the worker's side, if it may be sent to that URL.
type Secrets func(_ spec.Secret, sentTo string) (string, error)

// A secretReader asks Secrets at each request, since tokens in files are rotated and a shared worker allows only some.
type secretReader struct {
	secrets Secrets
	secret  spec.Secret
	sentTo  string
}

func (p *Prometheus) reader(secret spec.Secret) secretReader {
	return secretReader{p.secrets, secret, p.config.URL}
}

func (s secretReader) Description() string { return s.secret.File + s.secret.Env }
func (secretReader) Immutable() bool       { return false }

func (s secretReader) Fetch(context.Context) (string, error) {
	value, err := s.secrets(s.secret, s.sentTo)
	if err != nil {
		return "", secretError{err}
	}
	return strings.TrimSpace(value), nil
}

// A secretError already names the secret, so it is shown without the words that the library puts before it.
type secretError struct{ error }

func hasLogin(c spec.Prometheus) bool {
	return c.BearerToken != nil || c.BasicAuth != nil || c.OAuth2 != nil || c.SigV4 != nil || c.ClientCert != nil
}

// logIn returns the transport for all requests to the server.
func (p *Prometheus) logIn() (http.RoundTripper, error) {
	switch config := p.config; {
	case config.BearerToken != nil:
		return promconfig.NewAuthorizationCredentialsRoundTripper("Bearer", p.reader(*config.BearerToken), sender{p}), p.secureTLS()
	case config.BasicAuth != nil:
		username := promconfig.NewInlineSecret(config.BasicAuth.Username)
		return promconfig.NewBasicAuthRoundTripper(username, p.reader(config.BasicAuth.Password), sender{p}), p.secureTLS()
	case config.OAuth2 != nil:
		return &oauth2.Transport{Source: oauth2.ReuseTokenSource(nil, tokenSource{p}), Base: sender{p}}, p.secureTLS()
	case config.SigV4 != nil:
		p.transport = signer{p}
	}
	return sender{p}, p.secureTLS()
}

func (p *Prometheus) secureTLS() error {
	if p.config.CA == nil && p.config.ClientCert == nil {
		return nil
	}
	p.direct.TLSClientConfig = &tls.Config{}
	if p.config.ClientCert != nil {
		p.direct.TLSClientConfig.GetClientCertificate = p.clientCertificate
	}
	if p.config.CA == nil {
		return nil
	}
	certificates, err := p.secrets(*p.config.CA, p.config.URL)
	if err != nil {
		return err
	}
	p.direct.TLSClientConfig.RootCAs, err = cert.NewPoolFromBytes([]byte(certificates))
	if err != nil {
		return fmt.Errorf("prometheus.ca has no certificate: give one in PEM (%w)", err)
	}
	return nil
}

// clientCertificate reads both parts for each connection, since they are rotated.
func (p *Prometheus) clientCertificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	certificate, certErr := p.reader(*p.config.ClientCert).Fetch(request.Context())
	key, keyErr := p.reader(*p.config.ClientKey).Fetch(request.Context())
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return nil, secretError{fmt.Errorf("clientCert and clientKey are not a pair in PEM: %w", err)}
	}
	return &pair, nil
}

type tokenSource struct{ *Prometheus }

// Token needs the secret to be allowed for both URLs, since a token is as good as the secret.
func (s tokenSource) Token() (*oauth2.Token, error) {
	login := s.config.OAuth2
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	secret, err := s.reader(login.ClientSecret).Fetch(ctx)
	if err == nil {
		_, err = secretReader{s.secrets, login.ClientSecret, login.TokenURL}.Fetch(ctx)
	}
	if err != nil {
		return nil, err
	}
	grant := clientcredentials.Config{
		ClientID: login.ClientID, ClientSecret: secret, TokenURL: login.TokenURL, Scopes: login.Scopes, EndpointParams: url.Values{},
	}
	for name, value := range login.EndpointParams {
		grant.EndpointParams.Set(name, value)
	}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: s.direct, CheckRedirect: stay}))
	if refusal, refused := errors.AsType[*oauth2.RetrieveError](err); refused { // its body may repeat the secret
		err = errors.New(strings.TrimSpace("it answered " + refusal.Response.Status + " " + refusal.ErrorCode))
	}
	if err != nil {
		return nil, secretError{fmt.Errorf("no token from %s: %w", login.TokenURL, err)}
	}
	return token, nil
}

// A signer comes last, since its signature covers the headers and the body.
type signer struct{ *Prometheus }

func (s signer) RoundTrip(request *http.Request) (*http.Response, error) {
	const service = "aps"
	stored, err := s.reader(spec.Secret{Env: spec.AWSCredentials}).Fetch(request.Context())
	if err != nil {
		return nil, err
	}
	var credentials aws.Credentials
	if json.Unmarshal([]byte(stored), &credentials) != nil {
		return nil, secretError{errors.New("the saved AWS credentials cannot be read")}
	}
	var body []byte
	request = request.Clone(request.Context())
	if request.Body != nil {
		body, err = io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	if err == nil {
		digest := fmt.Sprintf("%x", sha256.Sum256(body))
		err = v4.NewSigner().SignHTTP(request.Context(), credentials, request, digest, service, s.config.SigV4.Region, time.Now())
	}
	if err != nil {
		return nil, err
	}
	return s.direct.RoundTrip(request)
}
