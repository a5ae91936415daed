package canary

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// sameChecksumsKey holds a list of SameChecksum as JSON. It is a stored format: see docs/architecture.md.
	sameChecksumsKey = "same-checksums.json"
	mostChecksums    = 100
)

// SameChecksum is a checksum annotation that a promotion changed, although the configuration kept its content.
// A chart computes it from a whole file, whose labels often have the version.
type SameChecksum struct {
	Key  string `json:"key"`
	From string `json:"from"`
	To   string `json:"to"`
}

func isOfSecret(checksumKey string) bool {
	return strings.Contains(strings.ToLower(checksumKey), "secret")
}

// findSameChecksums lists a checksum only if that kind of configuration came with the template, and was compared.
func findSameChecksums(p *planner) {
	templates := p.plan.Stable.Templates
	old, next := template.Checksums(templates.Old), template.Checksums(templates.New)
	changesSecret := slices.ContainsFunc(p.request.Origin.NotApplied, func(other spec.Unapplied) bool { return other.Kind == "Secret" })
	sameSecrets := p.request.Origin.SameSecrets
	sameConfigs := (len(p.request.ConfigMaps) > 0 || sameSecrets) && len(p.Configs)+len(p.Secrets) == 0 && !changesSecret
	for _, key := range slices.Sorted(maps.Keys(next)) {
		if old[key] != "" && old[key] != next[key] && (isOfSecret(key) && sameSecrets || !isOfSecret(key) && sameConfigs) {
			p.plan.SameChecksums = append(p.plan.SameChecksums, SameChecksum{key, old[key], next[key]})
		}
	}
}

// SameChecksumsIn is empty for no ConfigMap, a damaged one, and one that another Deployment of that name has left.
func SameChecksumsIn(saved *corev1.ConfigMap, stable *appsv1.Deployment) (same []SameChecksum) {
	if !isOwnedBy(saved, stable) || json.Unmarshal([]byte(saved.Data[sameChecksumsKey]), &same) != nil {
		return nil
	}
	return same
}

// SavedChecksums adds to those of the earlier ConfigMap, which may be nil. It reports false if that is not Serin's.
func (t Target) SavedChecksums(stable *appsv1.Deployment, more []SameChecksum, earlier *corev1.ConfigMap) (*corev1.ConfigMap, bool) {
	all := slices.DeleteFunc(SameChecksumsIn(earlier, stable), func(same SameChecksum) bool { return slices.Contains(more, same) })
	all = append(all, more...)
	encoded, _ := json.Marshal(all[max(len(all)-mostChecksums, 0):]) // it has only plain values
	saved := &corev1.ConfigMap{ObjectMeta: ownedBy(stable, t.SavedChecksumsName()), Data: map[string]string{sameChecksumsKey: string(encoded)}}
	return saved, earlier == nil || earlier.Data[sameChecksumsKey] != ""
}

// standForTheSame follows promotions in either direction, from one value of an annotation to another.
func standForTheSame(known []SameChecksum, key, from, to string) bool {
	reached := []string{from}
	for i := 0; i < len(reached); i++ {
		for _, same := range known {
			for _, step := range [][2]string{{same.From, same.To}, {same.To, same.From}} {
				if same.Key == key && step[0] == reached[i] && !slices.Contains(reached, step[1]) {
					reached = append(reached, step[1])
				}
			}
		}
	}
	return slices.Contains(reached, to)
}
