package metrics

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		store, err := Connect(nil, &http.Transport{}, "prod", c.config, func(secret spec.Secret) (string, error) {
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
