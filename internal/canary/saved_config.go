package canary

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// HistoryKey holds a configHistory as JSON, on the saved copy. It is a stored format: see docs/architecture.md.
	HistoryKey = "serin.dev/config-history"
	// mostContents is more than the ten ReplicaSets that a Deployment keeps by default.
	mostContents = 30
)

// configHistory says which content a ConfigMap had with which revisions. The copy that it is on has the last of Earlier.
type configHistory struct {
	Earlier []content `json:"earlier"`
	// Promoted is the digest of the content that replaced that.
	Promoted string `json:"promoted"`
}

// A content is what a ConfigMap had up to a revision. Checksums are those of that revision's template.
type content struct {
	Until     int64             `json:"until"`
	Digest    string            `json:"digest"`
	Checksums map[string]string `json:"checksums,omitempty"`
}

// SavedName names the copy that keeps a ConfigMap's last content for an undo.
func (t Target) SavedName(configMap string) string {
	return derive(t.Deployment+"-"+configMap, "serin-undo")
}

// historyOf is empty for no copy, and for one that another Deployment of that name has left.
func historyOf(saved *corev1.ConfigMap, stable *appsv1.Deployment) (history configHistory, _ error) {
	if saved == nil || !slices.ContainsFunc(saved.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == stable.UID }) {
		return history, nil
	}
	if json.Unmarshal([]byte(saved.Annotations[HistoryKey]), &history) != nil || len(history.Earlier) == 0 {
		return configHistory{}, fmt.Errorf("the annotation %s of ConfigMap %s is damaged", HistoryKey, saved.Name)
	}
	return history, nil
}

// Replaced is a ConfigMap's content that a promotion has replaced, with the revision and the template that it belonged to.
type Replaced struct {
	Config
	Content  *corev1.ConfigMap
	Revision int64
	Template corev1.PodTemplateSpec
}

// SavedCopy is the copy to keep of it, in place of the earlier one, which may be nil. Stable owns it.
func (t Target) SavedCopy(stable *appsv1.Deployment, replaced Replaced, earlier *corev1.ConfigMap) *corev1.ConfigMap {
	history, _ := historyOf(earlier, stable) // a damaged one is begun anew
	history.Earlier = slices.DeleteFunc(history.Earlier, func(c content) bool { return c.Until >= replaced.Revision })
	history.Earlier = append(history.Earlier, content{replaced.Revision, Digest(replaced.Content), template.Checksums(replaced.Template)})
	history.Earlier, history.Promoted = history.Earlier[max(len(history.Earlier)-mostContents, 0):], replaced.New
	encoded, _ := json.Marshal(history) // it has only plain values
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: t.Namespace, Name: t.SavedName(replaced.Name), Labels: withoutTracking(stable.Labels),
			Annotations:     map[string]string{HistoryKey: string(encoded)},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: stable.Name, UID: stable.UID}},
		},
		Data: replaced.Content.Data, BinaryData: replaced.Content.BinaryData,
	}
}

// UsedConfig is a ConfigMap that the template of an undo uses, with its saved copy. Either may be nil.
type UsedConfig struct {
	Name        string
	Live, Saved *corev1.ConfigMap
}

// ConfigUndo is what an undo does to configuration. Problems refuse it, and Risks do unless it is forced.
type ConfigUndo struct {
	Configs         []Config
	Changes         []spec.Change
	Problems, Risks []string
}

// UndoConfigs plans to give each ConfigMap the content that it had with the revision.
func (t Target) UndoConfigs(stable *appsv1.Deployment, to template.Revision, used []UsedConfig) (undo ConfigUndo) {
	const byHand = "release that revision's manifests, or go back to its template alone with `kubectl rollout undo`"
	wanted, vouchedFor := template.Checksums(to.Set.Spec.Template), false
	for _, config := range used {
		history, err := historyOf(config.Saved, stable)
		i := slices.IndexFunc(history.Earlier, func(c content) bool { return c.Until >= to.Number })
		if i >= 0 && maps.Equal(history.Earlier[i].Checksums, wanted) {
			vouchedFor = true
		}
		switch {
		case err != nil:
			undo.Problems = append(undo.Problems, fmt.Sprintf("%v: %s", err, byHand))
		case i < 0, config.Live != nil && Digest(config.Live) == history.Earlier[i].Digest:
		case config.Live == nil || Digest(config.Live) != history.Promoted:
			undo.Problems = append(undo.Problems, fmt.Sprintf("someone has changed ConfigMap %s since it was promoted: %s", config.Name, byHand))
		case Digest(config.Saved) != history.Earlier[i].Digest:
			undo.Problems = append(undo.Problems,
				fmt.Sprintf("revision %d had other content in ConfigMap %s, of which there is no copy: %s", to.Number, config.Name, byHand))
		default:
			undo.restore(t, config)
		}
	}
	undo.checkChecksums(template.Checksums(stable.Spec.Template), wanted, to.Number, vouchedFor)
	return undo
}

func (u *ConfigUndo) restore(target Target, config UsedConfig) {
	u.Configs = append(u.Configs, Config{
		Name: config.Name, Backup: derive(config.Name, target.ID+"-old"), UID: config.Live.UID, Old: Digest(config.Live), New: Digest(config.Saved),
	})
	content := spec.ConfigMap{Name: config.Name, Data: config.Saved.Data, BinaryData: config.Saved.BinaryData}
	u.Changes = append(u.Changes, LiveConfig{Wanted: content, Live: config.Live}.Changes()...)
}

// checkChecksums looks for configuration that another tool has changed. With its old checksum and its new content,
// the next apply of the old manifests would restart no pod.
func (u *ConfigUndo) checkChecksums(now, wanted map[string]string, revision int64, vouchedFor bool) {
	var differing []string
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if now[key] != wanted[key] && (!vouchedFor || strings.Contains(strings.ToLower(key), "secret")) {
			differing = append(differing, key)
		}
	}
	if len(differing) > 0 && len(u.Problems) == 0 {
		u.Risks = append(u.Risks, fmt.Sprintf("by its annotation %s, revision %d had other configuration, of which Serin has no copy",
			words.List(differing), revision))
	}
}
