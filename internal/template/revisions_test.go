package template

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// deployed numbers the versions as the controller does. The ReplicaSet of "gone" has been deleted.
func deployed(versions []string) (deployment *appsv1.Deployment, sets []appsv1.ReplicaSet) {
	deployment = &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{UID: "ours"}}
	for i, version := range versions {
		deployment.Spec.Template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{Hostname: version}}
		if !slices.Contains(versions[:i], version) {
			owner := metav1.OwnerReference{UID: deployment.UID, Controller: new(true)}
			sets = append(sets, appsv1.ReplicaSet{
				ObjectMeta: metav1.ObjectMeta{Name: version, Annotations: map[string]string{}, OwnerReferences: []metav1.OwnerReference{owner}},
				Spec:       appsv1.ReplicaSetSpec{Template: deployment.Spec.Template},
			})
		}
		numbers := sets[slices.IndexFunc(sets, func(set appsv1.ReplicaSet) bool { return set.Name == version })].Annotations
		numbers[earlierRevisionsKey] = strings.Trim(numbers[earlierRevisionsKey]+","+numbers[revisionKey], ",")
		numbers[revisionKey] = fmt.Sprint(i + 1)
	}
	return deployment, slices.DeleteFunc(sets, func(set appsv1.ReplicaSet) bool { return set.Name == "gone" })
}

func TestPreviousIsTheLastRevisionThatWasNotWithdrawn(t *testing.T) {
	for history, want := range map[string]string{
		"v1":                   "",
		"v1 v2":                "v1 of 1",
		"v1 v2 v1":             "",
		"v1 v2 v3 v2":          "v1 of 1",
		"v1 v2 v3 v2 v4 v2":    "v1 of 1",
		"v1 v2 v1 v3":          "v1 of 3",
		"v1 v2 v1 v2":          "v1 of 3",
		"v1 v2 v3 v4 v2 v5":    "v2 of 5",
		"gone v2 gone v3":      "",
		"v1 v2 gone v2":        "v1 of 1",
		"gone v2 gone v3 v4":   "v3 of 4",
		"v1 v2 v3 v2 v1 v4 v1": "",
	} {
		var got string
		if previous, found := Previous(deployed(strings.Fields(history))); found {
			got = fmt.Sprint(previous.Set.Name, " of ", previous.Number)
		}
		assert.Equal(t, want, got, history)
	}
}

func TestPreviousDoesNotWaitForTheControllerToNumberARollback(t *testing.T) {
	deployment, sets := deployed([]string{"v1", "v2", "v3"})
	deployment.Spec.Template = sets[1].Spec.Template
	previous, _ := Previous(deployment, sets)
	assert.Equal(t, "v1", previous.Set.Name)
}

func TestChecksumsAreOfConfigurationAndNotOfCode(t *testing.T) {
	annotations := map[string]string{"checksum/secret": "a", "example.com/config-hash": "b", "git-sha": "c", "restartedAt": "d"}
	assert.Equal(t, map[string]string{"checksum/secret": "a", "example.com/config-hash": "b"},
		Checksums(corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}}))
}

func TestDigestsTellTemplatesApartAsTheirPairDoes(t *testing.T) {
	of := func(host, stamp string) corev1.PodTemplateSpec {
		return corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"at": stamp}}, Spec: corev1.PodSpec{Hostname: host},
		}
	}
	all := []corev1.PodTemplateSpec{
		of("v2", "later"), of("v1", "later"), of("v3", "first"), of("v1", "second"), of("v2", "first"), of("v1", "first"),
	}
	for _, pair := range []Pair{{of("v1", "first"), of("v2", "first")}, {of("v1", "first"), of("v1", "second")}} {
		for _, current := range all {
			assert.Equal(t, pair.Which(current), pair.Digests().Which(current))
		}
		assert.Equal(t, pair, pair.Digests().Among(all))
	}
}

func TestPreviousSkipsARevisionThatFailedItsBakeUntilItIsReleasedAgain(t *testing.T) {
	deployment, sets := deployed([]string{"v1", "v2", "fix"})
	mark := FailedBakeMark(&sets[1])
	sets[1].Annotations[FailedBakeKey] = mark
	previous, _ := Previous(deployment, sets)
	assert.Equal(t, "v1", previous.Set.Name)

	deployment, sets = deployed([]string{"v1", "v2", "v1", "v2", "v3"})
	sets[1].Annotations[FailedBakeKey] = mark
	previous, _ = Previous(deployment, sets)
	assert.Equal(t, "v2", previous.Set.Name)
}

func TestOnlyAPersonsLaterRestartKeepsTheVersion(t *testing.T) {
	at := func(stamp string) corev1.PodTemplateSpec {
		return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{RestartedAt: stamp}}}
	}
	promoted := at("2030-01-02T00:00:00.5Z")
	version := PromotedIn([]*appsv1.ReplicaSet{{Spec: appsv1.ReplicaSetSpec{Template: promoted}}}, Digest(promoted))
	assert.True(t, version.Has(promoted))
	assert.True(t, version.Has(at("2030-01-03T00:00:00+01:00")))
	assert.False(t, version.Has(at("2030-01-01T00:00:00Z")), "the version before it")
	assert.False(t, version.Has(at("2030-01-03T00:00:00.5Z")), "a later release of configuration")
}
