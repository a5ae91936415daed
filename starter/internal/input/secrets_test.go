package input_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/starter/internal/input"
)

func TestSecretsAreReadAsAnUpgradeWouldStoreThem(t *testing.T) {
	rollout := valid(t, `{apiVersion: v1, kind: Secret, metadata: {name: both}, data: {a: MQ==, b: MQ==}, stringData: {b: 2}}
---
{apiVersion: v1, kind: Secret, metadata: {name: sealed}, data: {a: "ENC[1]"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: once, annotations: {helm.sh/hook: pre-install}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: always, namespace: staging, annotations: {helm.sh/hook: pre-upgrade}}}
`+deployment("shop", ""))

	for i, secret := range rollout.Secrets {
		assert.Contains(t, string(secret.JSON), secret.Name)
		rollout.Secrets[i].JSON = nil
	}
	assert.Equal(t, []input.Secret{
		{Name: "both", Type: "Opaque", Data: map[string][]byte{"a": []byte("1"), "b": []byte("2")}},
		{Name: "sealed", Type: "Opaque", Data: map[string][]byte{"a": nil}, Malformed: "stdin:3"},
		{Name: "always", Type: "Opaque", Namespace: "staging", Data: map[string][]byte{}},
	}, rollout.Secrets)
}
