package canary

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/template"
)

// ExpiresAfter is how long a canary outlives the last sign that a worker watches it.
const ExpiresAfter = 3 * time.Minute

// Expiry is a Job that runs no pod. Kubernetes deletes it when its deadline passes, and with it all that it owns.
// It has the canary's pod spec so that it passes the same admission rules, without the values that may be passwords.
func (t Target) Expiry(canary *appsv1.Deployment) *batchv1.Job {
	pod := *canary.Spec.Template.DeepCopy()
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	delete(pod.Labels, RolloutLabel)
	for _, container := range template.Containers(&pod.Spec) {
		container.Env, container.Args, container.Command, container.Lifecycle = nil, nil, nil, nil
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
			switch {
			case probe == nil:
			case probe.Exec != nil:
				probe.Exec.Command = []string{"true"}
			case probe.HTTPGet != nil:
				probe.HTTPGet.HTTPHeaders = nil
			}
		}
	}
	return &batchv1.Job{ObjectMeta: t.Metadata(t.ExpiryName(), canary.Labels), Spec: batchv1.JobSpec{
		Parallelism: new(int32(0)), ActiveDeadlineSeconds: new(int64(ExpiresAfter.Seconds())),
		TTLSecondsAfterFinished: new(int32(0)), Template: pod,
	}}
}
