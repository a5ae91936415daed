package secrets

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// differs counts a key that the input lacks only if its manager also wrote one that the input has. Others' keys outlast an apply.
func differs(wanted map[string][]byte, live *corev1.Secret) bool {
	for key, value := range wanted {
		if have, found := live.Data[key]; !found || !bytes.Equal(have, value) {
			return true
		}
	}
	isWanted := func(key string) bool { _, found := wanted[key]; return found }
	isDropped := func(key string) bool { _, found := live.Data[key]; return found && !isWanted(key) }
	return slices.ContainsFunc(live.ManagedFields, func(manager metav1.ManagedFieldsEntry) bool {
		keys := keysOf(manager)
		return slices.ContainsFunc(keys, isWanted) && slices.ContainsFunc(keys, isDropped)
	})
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
