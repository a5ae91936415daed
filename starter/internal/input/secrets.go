package input

import (
	"cmp"
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/manifest"
)

// Secret is one of the input. Only the command reads it, and it is never part of a request.
type Secret struct {
	// Namespace is empty if it is the rollout's.
	Namespace, Name string
	// Data includes stringData.
	Data map[string][]byte
	Type corev1.SecretType
	// JSON is the whole manifest.
	JSON json.RawMessage
	// Malformed is the place of a Secret whose content cannot be read, as when it is still encrypted.
	Malformed string
}

// isUpgradedSecret leaves out a hook that no upgrade applies, such as a password that is made once, at the install.
func isUpgradedSecret(document manifest.Document) bool {
	upgraded := !isHook(document) || runsAt(document, "pre-upgrade") || runsAt(document, "post-upgrade")
	return document.Group() == "" && document.Kind == "Secret" && upgraded
}

func readSecret(document manifest.Document, namespace string) Secret {
	secret := Secret{Namespace: namespace, Name: document.Name, Data: map[string][]byte{}}
	secret.JSON, secret.Type = document.JSON(), cmp.Or(corev1.SecretType(document.Text("type")), corev1.SecretTypeOpaque)
	var data map[string][]byte
	var texts map[string]string
	problems := append(document.Decode(&data, "data"), document.Decode(&texts, "stringData")...)
	if len(problems) > 0 || document.Has("sops") {
		secret.Malformed = document.Place()
	}
	maps.Copy(secret.Data, data)
	for key, text := range texts {
		secret.Data[key] = []byte(text)
	}
	return secret
}
