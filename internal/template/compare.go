package template

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/serin-rollouts/serin/internal/diff"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Pair is stable's template when the rollout was planned, and the one under test.
type Pair struct {
	Old corev1.PodTemplateSpec `json:"old"`
	New corev1.PodTemplateSpec `json:"new"`
}

// Version says which of a Pair a template is.
type Version int

// The versions. Other is somebody else's change.
const (
	Other Version = iota
	Old
	New
)

// Which tells what current is. The tested pod spec counts as New whatever its
// metadata, because webhooks stamp annotations and charts label their own version.
func (p Pair) Which(current corev1.PodTemplateSpec) Version {
	same := equality.Semantic.DeepEqual
	switch {
	case same(current, p.Old):
		return Old
	case same(current, p.New), same(current.Spec, p.New.Spec) && !same(p.Old.Spec, p.New.Spec):
		return New
	default:
		return Other
	}
}

// Digest tells pod specs, or templates, apart. It is stored in histories, so it is made from the API's JSON,
// which does not change when a newer Kubernetes adds fields.
func Digest[Pod corev1.PodSpec | corev1.PodTemplateSpec](pod Pod) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(pod) // a pod spec always encodes, and a hash takes any bytes
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

// Digests stand for a Pair where its values must not be stored. They tell templates apart as the Pair does.
type Digests struct {
	Old string `json:"old"`
	New string `json:"new"`
	// NewSpec is empty if the two differ only in their metadata.
	NewSpec string `json:"newSpec,omitempty"`
}

// Digests needs both templates as the API server stores them.
func (p Pair) Digests() Digests {
	digests := Digests{Old: Digest(p.Old), New: Digest(p.New)}
	if !equality.Semantic.DeepEqual(p.Old.Spec, p.New.Spec) {
		digests.NewSpec = Digest(p.New.Spec)
	}
	return digests
}

// Which tells what current is, as Pair.Which does.
func (d Digests) Which(current corev1.PodTemplateSpec) Version {
	switch digest := Digest(current); {
	case digest == d.Old:
		return Old
	case digest == d.New, Digest(current.Spec) == d.NewSpec:
		return New
	default:
		return Other
	}
}

// Among finds the Pair in the templates, of which the later ones are preferred. One that is not there stays empty.
func (d Digests) Among(templates []corev1.PodTemplateSpec) (pair Pair) {
	for _, candidate := range templates {
		switch d.Which(candidate) {
		case Old:
			pair.Old = candidate
		case New:
			pair.New = candidate
		case Other:
		}
	}
	return pair
}

const maxValueLength = 300

// Changes lists the fields that differ, images first, with what may be a password hidden.
func (p Pair) Changes() ([]spec.Change, error) {
	changes, err := diff.Between(p.Old, p.New)
	var images, others []spec.Change
	for _, change := range changes {
		change.Field = strings.TrimPrefix(change.Field, "spec.")
		if strings.HasSuffix(change.Field, "].image") {
			images = append(images, change)
			continue
		}
		change.From, change.To = words.Line(p.Redact(change.From), maxValueLength), words.Line(p.Redact(change.To), maxValueLength)
		others = append(others, change)
	}
	return append(images, others...), err
}
