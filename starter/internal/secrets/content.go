package secrets

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

// Content is what the Secret holds once the input is applied. It drops a key that the input lacks only if that key's manager
// also wrote one that the input has. The keys of others outlast an apply.
func Content(wanted map[string][]byte, live *corev1.Secret) map[string][]byte {
	content := map[string][]byte{}
	maps.Copy(content, live.Data)
	for _, manager := range live.ManagedFields {
		keys := keysOf(manager)
		if slices.ContainsFunc(keys, func(key string) bool { _, isWanted := wanted[key]; return isWanted }) {
			maps.DeleteFunc(content, func(key string, _ []byte) bool { return slices.Contains(keys, key) })
		}
	}
	maps.Copy(content, wanted)
	return content
}

// Differs reports whether applying the input would change the Secret.
func Differs(wanted map[string][]byte, live *corev1.Secret) bool {
	return !maps.EqualFunc(Content(wanted, live), live.Data, bytes.Equal)
}

// Describe is all that a workflow is told of a change.
func Describe(secret input.Secret, live *corev1.Secret) protocol.ChangedSecret {
	old, wanted := kube.AsConfig(live), spec.ConfigMap{Name: secret.Name, BinaryData: Content(secret.Data, live)}
	return protocol.ChangedSecret{
		Name: secret.Name, Old: canary.DigestFor(old, old), New: canary.DigestFor(old, canary.ConfigMapOf(wanted)),
		Keys: slices.Sorted(maps.Keys(wanted.BinaryData)), Changes: canary.LiveConfig{Wanted: wanted, Live: old}.Changes(),
	}
}

func obstacle(secret input.Secret, live *corev1.Secret) string {
	switch {
	case secret.Type != live.Type:
		return "its type cannot be changed"
	case live.Type == corev1.SecretTypeServiceAccountToken:
		return "a ServiceAccount's token cannot be copied"
	default:
		return ""
	}
}

// keysOf reads stringData too, which is where a server-side apply records the keys that were given that way.
func keysOf(manager metav1.ManagedFieldsEntry) (keys []string) {
	var fields map[string]map[string]json.RawMessage
	data, err := json.Marshal(manager.FieldsV1)
	if err != nil || json.Unmarshal(data, &fields) != nil {
		return nil
	}
	for _, section := range []string{"f:data", "f:stringData"} {
		for field := range fields[section] {
			if key, isKey := strings.CutPrefix(field, "f:"); isKey {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
