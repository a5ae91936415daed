package template

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
)

// FailedBakeKey is on the ReplicaSet of a template that failed its bake, and goes with it.
const FailedBakeKey = "serin.dev/failed-bake"

// FailedBakeMark is its value. It has the digest, since `kubectl rollout undo` copies a ReplicaSet's annotations to the Deployment,
// from where they reach later ones. It has the revision, since the same template may be released again, and pass.
func FailedBakeMark(set *appsv1.ReplicaSet) string {
	return Digest(Of(set)) + "@" + set.Annotations[revisionKey]
}

// HasFailedABake reports whether the ReplicaSet's template has, as any revision.
func HasFailedABake(set *appsv1.ReplicaSet) bool {
	return strings.HasPrefix(set.Annotations[FailedBakeKey], Digest(Of(set))+"@")
}

func (r Revision) failedItsBake() bool {
	return r.Set != nil && r.Set.Annotations[FailedBakeKey] == fmt.Sprint(Digest(Of(r.Set)), "@", r.Number)
}
