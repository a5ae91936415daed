// Package canary plans a rollout: from what the cluster holds it derives the
// canary's objects and sizes, and finds what makes a target unsafe. It does no I/O.
package canary

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// The labels on every object and pod of a rollout.
const (
	TrackLabel   = "serin.dev/track"
	RolloutLabel = "serin.dev/rollout"
	track        = "canary"
)

// Target names a rollout and the Deployment that it is for.
type Target struct {
	// Connection is the key of the credentials to act with. It is empty on a shared worker.
	Connection string `json:"connection,omitempty"`
	Namespace  string `json:"namespace"`
	Deployment string `json:"deployment"`
	ID         string `json:"id"`
	// Canary is set if the request names it.
	Canary string `json:"canary,omitempty"`
}

// CanaryName names the canary Deployment and its HPA.
func (t Target) CanaryName() string { return cmp.Or(t.Canary, derive(t.Deployment, track)) }

// LockName names the Lease.
func (t Target) LockName() string { return derive(t.Deployment, "serin") }

// Labels select this rollout's pods, and no others.
func (t Target) Labels() map[string]string {
	return map[string]string{TrackLabel: track, RolloutLabel: t.ID}
}

// derive adds a suffix within the 63 characters that Services and label values allow.
// The hash keeps apart long names that differ only at the end.
func derive(name, suffix string) string {
	if name == "" {
		return suffix
	}
	if whole := name + "-" + suffix; len(whole) <= validation.DNS1123LabelMaxLength {
		return whole
	}
	sum := sha256.Sum256([]byte(name))
	tail := fmt.Sprintf("-%x-%s", sum[:4], suffix)
	return strings.TrimRight(name[:validation.DNS1123LabelMaxLength-len(tail)], "-._") + tail
}

// Made reports whether the object is this rollout's.
func (t Target) Made(object metav1.Object) bool { return object.GetLabels()[RolloutLabel] == t.ID }

// PodSelector selects this rollout's pods.
func (t Target) PodSelector() string { return RolloutLabel + "=" + t.ID }

// JobName names the Job of a check. The ID is in it, as the pods of an earlier rollout's Job may still be there.
func (t Target) JobName(check string) string { return derive(t.Deployment+"-"+check, t.ID) }

// JobPodSelector selects the pods of a check's Job.
func (t Target) JobPodSelector(check string) string { return jobLabel + "=" + t.JobName(check) }

// ExpiryName names the Job that owns the canary.
func (t Target) ExpiryName() string { return derive(t.Deployment+"-expiry", t.ID) }

// SavedChecksumsName names the ConfigMap that keeps them for an undo.
func (t Target) SavedChecksumsName() string { return derive(t.Deployment, "serin-checksums") }

// CopyName names the canary's copy of a ConfigMap or a Secret.
func (t Target) CopyName(name string) string { return derive(name, t.ID) }

// SavedSecretsName names the ConfigMap that lists the Secrets which an undo can restore.
func (t Target) SavedSecretsName() string { return derive(t.Deployment, "serin-secrets") }

// SavedName names the copy that keeps the last content of a ConfigMap or a Secret for an undo.
func (t Target) SavedName(configMap string) string {
	return derive(t.Deployment+"-"+configMap, "serin-undo")
}

// WithoutCanaries narrows a selector, such as stable's, which may match the pods of canaries too.
func WithoutCanaries(selector string) string {
	return strings.TrimPrefix(selector+",!"+RolloutLabel, ",")
}

// Deleted is the verdict when one of a rollout's own objects is gone.
func Deleted(kind, name string) *verdict.Verdict {
	return verdict.New(spec.Aborted, spec.CauseCanaryChanged, "someone deleted %s %s", kind, name)
}
