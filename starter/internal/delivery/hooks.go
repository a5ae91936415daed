package delivery

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

// jobOf gives a Pod's hook the shape of a Job. It is not ok for any other kind.
func jobOf(hook input.Hook) (job batchv1.Job, ok bool, err error) {
	switch {
	case hook.Kind == "Job" && hook.APIVersion == batchv1.SchemeGroupVersion.String():
		err = json.Unmarshal(hook.JSON, &job)
	case hook.Kind == "Pod" && hook.APIVersion == "v1":
		err = json.Unmarshal(hook.JSON, &job.Spec.Template)
		pod := &job.Spec.Template
		pod.ObjectMeta, pod.Spec.RestartPolicy = metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, corev1.RestartPolicyNever
		job.Spec.BackoffLimit = new(int32(0))
	default:
		return job, false, nil
	}
	return job, true, err
}

// findHookObjects picks what the hooks' Jobs need.
// They get copies of ConfigMaps and Secrets, and use a ServiceAccount or a Role that exists.
func (p *Parcel) findHookObjects(ctx context.Context) (problems []string, _ error) {
	delivery := &p.given.Request.Origin.Delivery
	candidates := p.candidates(othersOf(p.given.PreUpgrade))
	for _, hook := range p.given.PreUpgrade {
		_, isJob, _ := jobOf(hook) // addHookJobs reports one that is malformed
		isIt := func(o object) bool {
			return o.kind.Kind == hook.Kind && o.name == hook.Name && o.kind.Kind != canary.Claim
		}
		if !isHere(hook.Namespace, &p.given.Request) || !isJob && !slices.ContainsFunc(candidates, isIt) {
			problems = append(problems, fmt.Sprintf("Serin cannot run the hook %s %s, as it takes only Jobs, Pods, ConfigMaps, Secrets, "+
				"ServiceAccounts, Roles and RoleBindings in the Deployment's namespace: do the hooks' work first, and give --hooks skip",
				hook.Kind, hook.Name))
		}
	}
	if len(candidates) > 0 && p.client == nil {
		return append(problems, "the command creates "+candidates[0].String()+" for the hooks: give --context with credentials that may"), nil
	}
	for _, o := range candidates {
		wanted := isConfig(o)
		if !wanted && delivery.FindNew(o.kind.Kind, o.name) == nil {
			missing, err := p.isMissing(ctx, o)
			if err != nil {
				return nil, err
			}
			wanted = missing || p.isAnotherRollouts(ctx, o)
		}
		if o.secret.Malformed != "" {
			problems = append(problems, fmt.Sprintf("the data of the hook %s at %s is not valid, or is encrypted", o, o.secret.Malformed))
		}
		if wanted {
			p.forHooks, delivery.ForHooks = append(p.forHooks, o), append(delivery.ForHooks, protocol.NewObject{Kind: o.kind.Kind, Name: o.name})
		}
	}
	return problems, nil
}

// isAnotherRollouts reports whether the object goes with the Lease of an earlier rollout.
func (p *Parcel) isAnotherRollouts(ctx context.Context, o object) bool {
	live, err := p.client.Any(o.kind, p.given.Request.Namespace).Get(ctx, o.name, metav1.GetOptions{})
	return err == nil && live.GetLabels()[canary.RolloutLabel] != ""
}

func isConfig(o object) bool {
	return o.kind.Kind == template.Secret || o.kind.Kind == template.ConfigMap
}

// addHookJobs gives all rollouts of one input the same Jobs, so that each runs once.
func addHookJobs(all []*input.Rollout) (problems []string) {
	first := all[0]
	hooks, digest := protocol.Hooks{Group: first.Request.Deployment, Attempt: rand.Text()}, releaseDigest(all)
	for _, hook := range first.PreUpgrade {
		job, isJob, err := jobOf(hook)
		if err != nil {
			problems = append(problems, fmt.Sprintf("the hook %s %s is not valid: %v", hook.Kind, hook.Name, err))
		}
		if !isJob {
			continue
		}
		// Its name and labels are left out, as charts put the time or a random word there.
		sum := sha256.Sum256(fmt.Append(nil, digest, len(hooks.Jobs), template.Digest(job.Spec.Template.Spec)))
		name := cmp.Or(hook.Name, job.GenerateName)
		job.ObjectMeta = metav1.ObjectMeta{
			Name: canary.HookName(hooks.Group, fmt.Sprintf("%.5x", sum)), Labels: job.Labels, Annotations: job.Annotations,
		}
		hooks.Jobs = append(hooks.Jobs, protocol.Hook{Name: name, Job: job})
	}
	for _, given := range all {
		if len(hooks.Jobs) > 0 {
			given.Request.Origin.Hooks = hooks
		}
	}
	return problems
}

// releaseDigest tells one version from another. A hook may have the same spec in both, and read its work from a ConfigMap.
// Secrets and annotations are left out: a chart may make them anew at each rendering, and a repeated command is still the same release.
func releaseDigest(all []*input.Rollout) string {
	hash := sha256.New()
	write := json.NewEncoder(hash).Encode // all of these encode, and a hash takes any bytes
	for _, given := range all {
		request := given.Request
		_ = write(spec.Rollout{Image: request.Image, Images: request.Images, Env: request.Env})
		_ = write(cmp.Or(request.Template, &corev1.PodTemplateSpec{}).Spec)
		for _, config := range request.ConfigMaps {
			_ = write(canary.Digest(canary.ConfigMapOf(config)))
		}
	}
	for _, hook := range all[0].PreUpgrade {
		if hook.Kind == template.ConfigMap {
			_ = write(canary.Digest(new(decode[corev1.ConfigMap](hook.JSON))))
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
