package template

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The Deployment controller numbers each template that it rolls out. A ReplicaSet that it comes back to keeps its earlier numbers too.
const revisionKey, earlierRevisionsKey = "deployment.kubernetes.io/revision", "deployment.kubernetes.io/revision-history"

// Of returns the template from which a ReplicaSet was made.
func Of(set *appsv1.ReplicaSet) corev1.PodTemplateSpec {
	template := *set.Spec.Template.DeepCopy()
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return template
}

// IsCurrent reports whether the ReplicaSet is the Deployment's, and has its present template.
func IsCurrent(deployment *appsv1.Deployment, set *appsv1.ReplicaSet) bool {
	return metav1.IsControlledBy(set, deployment) && equality.Semantic.DeepEqual(Of(set), deployment.Spec.Template)
}

// RevisionOf is 0 for a Deployment that its controller has not seen yet.
func RevisionOf(deployment *appsv1.Deployment) int64 {
	number, _ := strconv.ParseInt(deployment.Annotations[revisionKey], 10, 64)
	return number
}

// SetRevision changes only this copy of the Deployment.
func SetRevision(deployment *appsv1.Deployment, number int64) {
	metav1.SetMetaDataAnnotation(&deployment.ObjectMeta, revisionKey, strconv.FormatInt(number, 10))
}

// Revision is one time that a Deployment was given a template. Set is nil if its ReplicaSet has been deleted.
type Revision struct {
	Number int64
	Set    *appsv1.ReplicaSet
}

// NumbersOf lists each revision that had the ReplicaSet's template.
func NumbersOf(set *appsv1.ReplicaSet) (numbers []int64) {
	for text := range strings.SplitSeq(set.Annotations[earlierRevisionsKey]+","+set.Annotations[revisionKey], ",") {
		if number, err := strconv.ParseInt(text, 10, 64); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// Revisions lists those of a Deployment whose ReplicaSets are still there, oldest first.
func Revisions(deployment *appsv1.Deployment, sets []appsv1.ReplicaSet) (all []Revision) {
	for i := range sets {
		for _, number := range NumbersOf(&sets[i]) {
			if metav1.IsControlledBy(&sets[i], deployment) {
				all = append(all, Revision{number, &sets[i]})
			}
		}
	}
	slices.SortFunc(all, func(a, b Revision) int { return cmp.Compare(a.Number, b.Number) })
	return all
}

// Previous returns the last revision before the present one that was not withdrawn. Going back to a template withdraws all that
// came after it, whoever does so: a rollback, an undo or kubectl. So does a failed bake.
// It reports false if there is none, or its ReplicaSet is gone.
func Previous(deployment *appsv1.Deployment, sets []appsv1.ReplicaSet) (Revision, bool) {
	var history []Revision
	for _, revision := range Revisions(deployment, sets) {
		if i := slices.IndexFunc(history, func(earlier Revision) bool { return earlier.Set == revision.Set }); i >= 0 {
			history = history[:i]
		} else if last := len(history) - 1; last >= 0 && history[last].Number < revision.Number-1 {
			history = append(history, Revision{Number: revision.Number - 1}) // it may have withdrawn the one before it
		}
		history = append(history, revision)
	}
	// The controller may not have numbered the present template yet.
	if i := slices.IndexFunc(history, func(r Revision) bool { return r.Set != nil && IsCurrent(deployment, r.Set) }); i >= 0 {
		history = history[:i]
	}
	history = slices.DeleteFunc(history, Revision.failedItsBake)
	if len(history) == 0 {
		return Revision{}, false
	}
	previous := history[len(history)-1]
	return previous, previous.Set != nil
}

// Checksums are the annotations by which a chart has pods restart when their configuration changes.
func Checksums(template corev1.PodTemplateSpec) map[string]string {
	checksums := map[string]string{}
	for key, value := range template.Annotations {
		has := func(words ...string) bool {
			return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(key), word) })
		}
		if has("checksum") || has("hash", "sha", "digest") && has("config", "secret") {
			checksums[key] = value
		}
	}
	return checksums
}

// SetsOf lists the revisions' ReplicaSets.
func SetsOf(revisions []Revision) (sets []*appsv1.ReplicaSet) {
	for _, revision := range revisions {
		sets = append(sets, revision.Set)
	}
	return sets
}
