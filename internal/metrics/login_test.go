package metrics

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/serin-rollouts/serin/spec"
)

func TestLoginIsReadThroughTheWorkersSecretsAtEachQuery(t *testing.T) {
	headers := make(chan http.Header, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		headers <- r.Header
		answering(200, "{"+oneSeries+"}")(w, r)
	}))
	defer server.Close()
	login, other := spec.Secret{File: "login"}, spec.Secret{File: "other"}
	for name, c := range map[string]struct {
		config spec.Prometheus
		want   map[string]string
	}{
		"token":    {spec.Prometheus{BearerToken: &login}, map[string]string{"one": "Bearer one", "two": "Bearer two"}},
		"password": {spec.Prometheus{BasicAuth: &spec.BasicAuth{Username: "ci", Password: login}}, map[string]string{"one": "Basic Y2k6b25l"}},
	} {
		values := map[spec.Secret]string{other: "other\n"}
		c.config.URL, c.config.Headers = server.URL, map[string]spec.Secret{"X-Scope-OrgID": other, "authorization": other}
		store, err := Connect(nil, &http.Transport{}, "prod", c.config, func(secret spec.Secret, _ string) (string, error) {
			if values[secret] == "" {
				return "", errors.New("this worker may not read it")
			}
			return values[secret], nil
		})
		require.NoError(t, err)
		_, err = store.Query(t.Context(), "up")
		assert.EqualError(t, err, "the Prometheus at "+server.URL+": this worker may not read it", name)
		for value, want := range c.want {
			values[login] = value + "\n"
			_, err = store.Query(t.Context(), "up")
			require.NoError(t, err, name)
			sent := <-headers
			assert.Equal(t, want, sent.Get("Authorization"), name)
			assert.Equal(t, "other", sent.Get("X-Scope-OrgID"), name)
		}
		store.Close()
	}
}

// loggedIn reads each secret from the map, by its file or variable and the URL that it goes to.
func loggedIn(t *testing.T, config spec.Prometheus, allowed map[string]string) *Prometheus {
	store, err := Connect(nil, &http.Transport{}, "prod", config, func(secret spec.Secret, sentTo string) (string, error) {
		if value, has := allowed[secret.File+secret.Env+"="+sentTo]; has {
			return value, nil
		}
		return "", errors.New("it may not go to " + sentTo)
	})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

// requiring answers as a Prometheus if the request is allowed.
func requiring(allowed func(*http.Request) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if allowed(r) {
			answering(200, "{"+oneSeries+"}")(w, r)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	}
}

func TestOAuth2TokenIsFetchedOnceAndItsFailuresNeverQuoteTheSecret(t *testing.T) {
	var fetched, status atomic.Int32
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		switch {
		case status.Load() == http.StatusOK:
			_, _ = io.WriteString(w, "{}")
		case status.Load() != 0:
			w.WriteHeader(int(status.Load()))
			_, _ = io.WriteString(w, `{"error": "slow_down", "error_description": "for hunter2"}`)
		case id+secret+r.FormValue("grant_type")+r.FormValue("scope")+r.FormValue("audience") == "cihunter2client_credentialsreadmetrics":
			fetched.Add(1)
			_, _ = io.WriteString(w, `{"access_token": "fresh", "token_type": "Bearer", "expires_in": 3600}`)
		}
	}))
	defer tokens.Close()
	server := httptest.NewServer(requiring(func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer fresh" }))
	defer server.Close()
	config := spec.Prometheus{URL: server.URL, OAuth2: &spec.OAuth2{
		TokenURL: tokens.URL, ClientID: "ci", ClientSecret: spec.Secret{Env: "S"}, Scopes: []string{"read"},
		EndpointParams: map[string]string{"audience": "metrics"},
	}}
	both := map[string]string{"S=" + server.URL: "hunter2", "S=" + tokens.URL: "hunter2\n"}

	store := loggedIn(t, config, both)
	for range 2 {
		_, err := store.Query(t.Context(), "up")
		require.NoError(t, err)
	}
	assert.EqualValues(t, 1, fetched.Load())

	_, err := loggedIn(t, config, map[string]string{"S=" + tokens.URL: "hunter2"}).Query(t.Context(), "up")
	require.ErrorContains(t, err, "it may not go to "+server.URL)
	for code, want := range map[int32]string{429: "it answered 429 Too Many Requests slow_down", 200: "missing access_token"} {
		status.Store(code)
		_, err = loggedIn(t, config, both).Query(t.Context(), "up")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

// isSigned checks a signature by the steps of AWS's documentation, without its library.
func isSigned(r *http.Request, secretKey string) bool {
	pattern := regexp.MustCompile(
		`^AWS4-HMAC-SHA256 Credential=AKID/(\d{8}/eu-west-1/aps/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`)
	parts := pattern.FindStringSubmatch(r.Header.Get("Authorization"))
	body, err := io.ReadAll(r.Body)
	if parts == nil || err != nil || !strings.Contains(parts[2], "x-scope-orgid") {
		return false
	}
	r.Header.Set("Host", r.Host)
	canonical := r.Method + "\n" + r.URL.Path + "\n" + r.URL.RawQuery + "\n"
	for name := range strings.SplitSeq(parts[2], ";") {
		canonical += name + ":" + r.Header.Get(name) + "\n"
	}
	canonical += fmt.Sprintf("\n%s\n%x", parts[2], sha256.Sum256(body))
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), parts[1], sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4" + secretKey)
	for _, text := range append(strings.Split(parts[1], "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key) == parts[3] && r.Header.Get("X-Amz-Security-Token") == "session"
}

func TestSigV4CoversTheQueryAndTheUsersHeaders(t *testing.T) {
	server := httptest.NewServer(requiring(func(r *http.Request) bool { return isSigned(r, "right") }))
	defer server.Close()
	address := server.URL + "/workspaces/ws-1"
	config := spec.Prometheus{
		URL: address, SigV4: &spec.SigV4{Region: "eu-west-1"}, Headers: map[string]spec.Secret{"X-Scope-OrgID": {Env: "T"}},
	}
	for secretKey, works := range map[string]bool{"right": true, "wrong": false} {
		_, err := loggedIn(t, config, map[string]string{
			spec.AWSCredentials + "=" + address: `{"AccessKeyID": "AKID", "SessionToken": "session", "SecretAccessKey": "` + secretKey + `"}`,
			"T=" + address:                      "team",
		}).Query(t.Context(), `up{job="a b"}`)
		assert.Equal(t, works, err == nil, "%s: %v", secretKey, err)
	}
}

func TestClientCertificateIsPresented(t *testing.T) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("ci", nil, nil)
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(requiring(func(r *http.Request) bool { return r.TLS.PeerCertificates[0].DNSNames[0] == "ci" }))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	config := spec.Prometheus{
		URL: server.URL, CA: &spec.Secret{File: "ca"}, ClientCert: &spec.Secret{File: "cert"}, ClientKey: &spec.Secret{File: "key"},
	}
	files := map[string]string{
		"ca=" + server.URL:   string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		"cert=" + server.URL: string(certificate), "key=" + server.URL: string(key),
	}

	_, err = loggedIn(t, config, files).Query(t.Context(), "up")
	require.NoError(t, err)

	files["key="+server.URL] = "not a key"
	_, err = loggedIn(t, config, files).Query(t.Context(), "up")
	assert.ErrorContains(t, err, "clientCert and clientKey are not a pair")
}
