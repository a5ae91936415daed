package canary

import (
	"cmp"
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
	// Returns has the revisions that undos have made. One that was rolled back shows nowhere else.
	Returns []returned `json:"returns,omitempty"`
}

// returned says that a revision was given the content of an earlier one.
type returned struct {
	Revision int64 `json:"revision"`
	To       int64 `json:"to"`
}

// contentOf returns the place in Earlier of the revision's content, or -1 if that is the promoted one.
func (h configHistory) contentOf(revision template.Revision) int {
	numbers, number := template.NumbersOf(revision.Set), revision.Number
	for _, back := range slices.Backward(h.Returns) {
		if back.Revision == number && slices.Contains(numbers, back.To) {
			number = back.To
		}
	}
	place := slices.IndexFunc(h.Earlier, func(c content) bool { return c.Until >= number })
	if place >= 0 || len(template.Checksums(revision.Set.Spec.Template)) == 0 {
		return place
	}
	// Another tool may have gone back to the template, whose checksum stands for the content that it had then.
	return slices.IndexFunc(h.Earlier, func(c content) bool { return slices.Contains(numbers, c.Until) })
}

// HistoryAfterUndo is the saved copy's HistoryKey, once stable's next revision is to have the content of an earlier one.
func HistoryAfterUndo(saved *corev1.ConfigMap, stable *appsv1.Deployment, to int64) (string, error) {
	history, err := historyOf(saved, stable)
	if back := (returned{template.RevisionOf(stable) + 1, to}); !slices.Contains(history.Returns, back) {
		history.Returns = append(history.Returns[max(len(history.Returns)-mostContents, 0):], back)
	}
	encoded, _ := json.Marshal(history) // it has only plain values
	return string(encoded), err
}

func isOwnedBy(saved *corev1.ConfigMap, stable *appsv1.Deployment) bool {
	return saved != nil && slices.ContainsFunc(saved.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.UID == stable.UID
	})
}

func ownedBy(stable *appsv1.Deployment, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: stable.Namespace, Name: name, Labels: withoutTracking(stable.Labels),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: stable.Name, UID: stable.UID}},
	}
}

// A content is what a ConfigMap had up to a revision. Checksums are those of that revision's template.
type content struct {
	Until     int64             `json:"until"`
	Digest    string            `json:"digest"`
	Checksums map[string]string `json:"checksums,omitempty"`
}

// historyOf is empty for no copy, and for one that another Deployment of that name has left.
func historyOf(saved *corev1.ConfigMap, stable *appsv1.Deployment) (history configHistory, _ error) {
	if !isOwnedBy(saved, stable) {
		return history, nil
	}
	if json.Unmarshal([]byte(saved.Annotations[HistoryKey]), &history) != nil || len(history.Earlier) == 0 {
		return configHistory{}, fmt.Errorf("the annotation %s of %s %s is damaged", HistoryKey, kindOf(saved), saved.Name)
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
	digest := cmp.Or(replaced.Old, Digest(replaced.Content)) // one that was added had no content
	history.Earlier = append(history.Earlier, content{replaced.Revision, digest, template.Checksums(replaced.Template)})
	history.Earlier, history.Promoted = history.Earlier[max(len(history.Earlier)-mostContents, 0):], replaced.New
	encoded, _ := json.Marshal(history) // it has only plain values
	saved := &corev1.ConfigMap{
		ObjectMeta: ownedBy(stable, t.SavedName(replaced.Name)), Data: replaced.Content.Data, BinaryData: replaced.Content.BinaryData,
	}
	saved.Annotations = map[string]string{HistoryKey: string(encoded)}
	return saved
}

// UsedConfig is a ConfigMap or a Secret that the template of an undo uses, with its saved copy. Either may be nil.
type UsedConfig struct {
	Kind, Name  string
	Live, Saved *corev1.ConfigMap
}

// ConfigUndo is what an undo does to configuration. Problems refuse it, and Risks do unless it is forced.
type ConfigUndo struct {
	Configs []Config
	// Live has each of them as it is now.
	Live            []*corev1.ConfigMap
	Changes         []spec.Change
	Problems, Risks []string
}

// UndoConfigs plans to give each ConfigMap the content that it had with the revision.
func (t Target) UndoConfigs(stable *appsv1.Deployment, to template.Revision, used []UsedConfig, same []SameChecksum) (undo ConfigUndo) {
	// With no revision, kubectl takes the one before the present, which may have been withdrawn.
	byHand := fmt.Sprintf("release that revision's manifests, or go back to its template alone with "+
		"`kubectl -n %s rollout undo deployment/%s --to-revision=%d`", stable.Namespace, stable.Name, to.Number)
	wanted := template.Checksums(to.Set.Spec.Template)
	var vouching []string
	for _, config := range used {
		name := config.Kind + " " + config.Name
		history, err := historyOf(config.Saved, stable)
		i := history.contentOf(to)
		if i >= 0 && len(differing(history.Earlier[i].Checksums, wanted, same)) == 0 {
			vouching = append(vouching, config.Kind)
		}
		switch {
		case err != nil:
			undo.Problems = append(undo.Problems, fmt.Sprintf("%v: %s", err, byHand))
		case i < 0, config.Live != nil && DigestFor(config.Live, config.Live) == history.Earlier[i].Digest:
		case config.Live == nil || DigestFor(config.Live, config.Live) != history.Promoted:
			undo.Problems = append(undo.Problems, fmt.Sprintf("someone has changed %s since it was promoted: %s", name, byHand))
		case DigestFor(config.Live, config.Saved) != history.Earlier[i].Digest:
			undo.Problems = append(undo.Problems,
				fmt.Sprintf("revision %d had other content in %s, of which there is no copy: %s", to.Number, name, byHand))
		default:
			undo.restore(t, config, to.Number)
		}
	}
	undo.checkChecksums(differing(template.Checksums(stable.Spec.Template), wanted, same), to.Number, vouching)
	return undo
}

func (u *ConfigUndo) restore(target Target, config UsedConfig, revision int64) {
	u.Live = append(u.Live, config.Live)
	u.Configs = append(u.Configs, Config{
		Name: config.Name, Backup: derive(config.Name, target.ID+"-old"), UID: Identity(config.Live),
		Old: DigestFor(config.Live, config.Live), New: DigestFor(config.Live, config.Saved),
		Revision: revision, Kind: strings.TrimPrefix(config.Kind, template.ConfigMap),
	})
	content := spec.ConfigMap{Name: config.Name, Data: config.Saved.Data, BinaryData: config.Saved.BinaryData}
	u.Changes = append(u.Changes, LiveConfig{Wanted: content, Live: config.Live}.Changes()...)
}

// checkChecksums looks for configuration that another tool has changed. With its old checksum and its new content,
// the next apply of the old manifests would restart no pod.
func (u *ConfigUndo) checkChecksums(keys []string, revision int64, vouching []string) {
	keys = slices.DeleteFunc(keys, func(key string) bool {
		return slices.Contains(vouching, template.Secret) || len(vouching) > 0 && !isOfSecret(key)
	})
	if len(keys) > 0 && len(u.Problems) == 0 {
		u.Risks = append(u.Risks, fmt.Sprintf("by its annotation %s, revision %d may have had other configuration, which Serin did not replace",
			words.List(keys), revision))
	}
}

// differing lists the wanted checksums that may stand for other content than those that are had.
func differing(had, wanted map[string]string, same []SameChecksum) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), func(key string) bool {
		return standForTheSame(same, key, had[key], wanted[key])
	})
}
