package secrets

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

type annotations = map[string]string

func requestWith(next annotations) *protocol.Request {
	request := &protocol.Request{Request: spec.Request{Namespace: "prod", Deployment: "shop"}}
	request.Template = &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: maps.Clone(next)},
		Spec:       corev1.PodSpec{ImagePullSecrets: []corev1.LocalObjectReference{{Name: "till"}}},
	}
	return request
}

func TestOnlyTheTeamsKeysAreCompared(t *testing.T) {
	live := &corev1.Secret{Data: map[string][]byte{"a": []byte("1"), "b": nil, "added": []byte("3")}}
	live.ManagedFields = []metav1.ManagedFieldsEntry{
		{Manager: "helm", FieldsV1: metav1.NewFieldsV1(`{"f:data":{".":{},"f:a":{}},"f:stringData":{"f:b":{}},"f:type":{}}`)},
		{Manager: "injector", FieldsV1: metav1.NewFieldsV1(`{"f:data":{"f:added":{}}}`)},
		{Manager: "none"},
	}

	assert.False(t, Differs(map[string][]byte{"a": []byte("1"), "b": {}}, live))
	assert.False(t, Differs(nil, live), "a controller fills it")
	assert.True(t, Differs(map[string][]byte{"a": []byte("2"), "b": {}}, live), "changed")
	assert.True(t, Differs(map[string][]byte{"a": []byte("1"), "b": {}, "c": {}}, live), "added")
	assert.True(t, Differs(map[string][]byte{"a": []byte("1")}, live), "dropped")
}

func TestWithNoChoiceADoubtIsRefused(t *testing.T) {
	first, second := annotations{"a": "first"}, annotations{"a": "second"}
	for _, c := range []struct {
		state            state
		next             annotations
		refusal, warning string
	}{
		{state: same, next: second},
		{state: changed, next: first, refusal: "changes Secret till"},
		{state: missing, next: first, refusal: "create it first"},
		{state: unknown, next: second, refusal: "annotations do (a)"},
		{state: unknown, refusal: "annotations do (a)"},
		{state: unknown, next: first, warning: "cannot be compared"},
	} {
		request := requestWith(c.next)

		problems := findings{secrets: []comparison{{name: "till", state: c.state}}, live: first, next: c.next}.decide(request, "")

		assert.Equal(t, c.refusal == "", len(problems) == 0, c)
		assert.Contains(t, strings.Join(problems, "\n"), c.refusal)
		assert.Equal(t, c.warning == "", len(request.Origin.Warnings) == 0, c)
		assert.Contains(t, strings.Join(request.Origin.Warnings, "\n"), c.warning)
	}
}

func TestKeysTellWhatAChecksumStandsFor(t *testing.T) {
	hex := strings.Repeat("ab", 20)
	found := findings{
		secrets: []comparison{{name: "till", state: changed}, {name: "shop", state: changed}, {name: "tls-secret", state: same}},
		next:    annotations{"stamp": hex, "git-commit": hex, "example.com/secrets": hex},
	}
	configMaps := []spec.ConfigMap{{Name: "settings"}, {Name: "shop"}}
	for want, keys := range map[meaning]string{
		ofSecret: "checksum/secret checksum/db-secrets.yaml secretHash checksum/till example.com/secrets secret-version",
		unclear:  "checksum checksum/env checksum/shop checksum/git-auth stamp",
		unrelated: "checksum/configmap checksum/settings checksum/config checksum/tls-secret git-commit prometheus.io/port " +
			"vault.hashicorp.com/agent-inject-secret-db",
	} {
		for key := range strings.FieldsSeq(keys) {
			assert.Equal(t, want, found.meaningOf(key, configMaps), key)
		}
	}
	assert.Equal(t, unclear, findings{}.meaningOf("checksum/config", configMaps), "no other checksum stands for the Secret")
}

func TestKeepHoldsBackOnlyTheChecksumsOfSecrets(t *testing.T) {
	found := findings{
		secrets: []comparison{{name: "till", state: changed}},
		live:    annotations{"checksum/secret": "1", "checksum/dropped-secret": "1", "checksum/configmap": "1", "team": "1"},
		next:    annotations{"checksum/secret": "2", "checksum/added-secret": "2", "checksum/configmap": "2", "team": "2"},
	}
	request := requestWith(found.next)

	require.Empty(t, found.decide(request, Keep))

	want := annotations{"checksum/secret": "1", "checksum/dropped-secret": "1", "checksum/configmap": "2", "team": "2"}
	assert.Equal(t, want, request.Template.Annotations)
	found.next["checksum/all"] = "2"
	assert.Contains(t, strings.Join(found.decide(requestWith(found.next), Keep), "\n"), "checksum/all changes, and its key does not tell")
}

func TestWithNoKubeconfigNoChecksumIsPromoted(t *testing.T) {
	till := input.Secret{Name: "till", Data: map[string][]byte{"password": []byte("swordfish")}}
	guard := func(request *protocol.Request, mode Mode, given ...input.Secret) string {
		problems, err := Guard(t.Context(), nil, request, given, mode)
		require.NoError(t, err)
		sent, err := json.Marshal(request)
		require.NoError(t, err)
		assert.NotRegexp(t, "swordfish|c3dvcmRmaXNo", string(sent)+strings.Join(problems, "\n"))
		return strings.Join(problems, "\n")
	}

	assert.Contains(t, guard(requestWith(nil), "", till), "--context")
	assert.Contains(t, guard(requestWith(annotations{"checksum/secret": "2"}), Keep, till), "needs the live value")
	assert.Empty(t, guard(requestWith(annotations{"team": "2"}), Keep, till))
	assert.Empty(t, guard(&protocol.Request{}, "", till), "the template stays")
	assert.Empty(t, guard(requestWith(nil), "", input.Secret{Name: "unused"}, input.Secret{Name: "till", Namespace: "staging"}))
}
