package input

import (
	"maps"

	"github.com/serin-rollouts/serin/internal/manifest"
)

// Secret is one of the input. It is only compared, by the command, and is never part of a request.
type Secret struct {
	// Namespace is empty if it is the rollout's.
	Namespace, Name string
	// Data includes stringData.
	Data map[string][]byte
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
	var data map[string][]byte
	var texts map[string]string
	if problems := append(document.Decode(&data, "data"), document.Decode(&texts, "stringData")...); len(problems) > 0 {
		secret.Malformed = document.Place()
	}
	maps.Copy(secret.Data, data)
	for key, text := range texts {
		secret.Data[key] = []byte(text)
	}
	return secret
}
