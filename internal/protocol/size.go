package protocol

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/seal"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// maxPayloadBytes leaves room below Temporal's 2 MiB for a rollout's status and checks.
	maxPayloadBytes = 1800 << 10
	// templateCopies is how often a rollout carries the old and the new template to its next run, beside its request.
	templateCopies = 5
	// LargestRelease keeps a release's history, which has each request twice, below Temporal's 50 MiB.
	LargestRelease = 20 << 20
)

// CheckSize refuses a rollout that Temporal could not carry to its end. The live template is empty where it is not known.
func CheckSize(request Request, live corev1.PodTemplateSpec) error {
	template := max(seal.Size(live), seal.Size(request.Template))
	if size := seal.Size(request) + templateCopies*template; size > maxPayloadBytes && !request.Undo {
		return verdict.New(spec.Refused, spec.CauseInvalid,
			"the request and %d copies of the pod template come to %d KiB when sealed, and Temporal carries %d: "+
				"move large values into a ConfigMap with a new name, and apply that first", templateCopies, size>>10, maxPayloadBytes>>10)
	}
	return nil
}

// CheckReleaseSize does the same for a release.
func CheckReleaseSize(request ReleaseRequest) error {
	if size := seal.Size(request); size > maxPayloadBytes {
		return verdict.New(spec.Refused, spec.CauseInvalid, "the release comes to %d KiB when sealed, and Temporal carries %d: "+
			"split it into several, or apply large ConfigMaps first under new names", size>>10, maxPayloadBytes>>10)
	}
	return nil
}
