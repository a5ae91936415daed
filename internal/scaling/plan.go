package scaling

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// FindWorkloads turns one target into the workloads that it names. A selector leaves out canaries.
func FindWorkloads(ctx context.Context, client *kube.Client, target spec.Workload) (refs []workload.Ref, _ error) {
	ref, err := resolve(client, target)
	if verdict.In(err) != nil && target.IfScalable {
		return nil, nil
	}
	if err != nil || target.Selector == "" {
		return []workload.Ref{ref}, client.Refusal("", err)
	}
	matching := metav1.ListOptions{LabelSelector: canary.WithoutCanaries(target.Selector), Limit: spec.MaxTargets + 1}
	list, err := client.Any(ref.Kind, ref.Namespace).List(ctx, matching)
	if err != nil {
		return nil, client.Refusal("", err)
	}
	for _, item := range list.Items {
		ref.Name = item.GetName()
		refs = append(refs, ref)
	}
	if len(refs) == 0 {
		return nil, verdict.New(spec.Refused, spec.CauseNotFound,
			"no %s in namespace %s matches %s: check the selector and --namespace", ref.Kind.Kind, ref.Namespace, target.Selector)
	}
	return refs, nil
}

func resolve(client *kube.Client, target spec.Workload) (workload.Ref, error) {
	entry, err := client.Catalog().Find(target.APIVersion, target.Kind)
	if err == nil && !entry.Scalable {
		err = verdict.New(spec.Refused, spec.CauseInvalid,
			"a %s cannot be scaled: name a Deployment, ReplicaSet, ReplicationController, StatefulSet, Job, "+
				"or a custom resource with a scale subresource", entry.Kind.Kind)
	}
	return workload.Ref{Kind: entry.Kind, Namespace: target.Namespace, Name: target.Name}, err
}

// readTarget refuses a rollout's canary.
func readTarget(ctx context.Context, client *kube.Client, ref workload.Ref) (kube.Workload, error) {
	target, err := client.Workload(ctx, ref)
	if err != nil {
		return target, client.Refusal(fmt.Sprintf("%s in namespace %s", ref, ref.Namespace), err)
	}
	return target, refuseCanary(ref.String(), target)
}

func refuseCanary(what string, object metav1.Object) error {
	if id := object.GetLabels()[canary.RolloutLabel]; id != "" {
		return verdict.New(spec.Refused, spec.CauseUnsafe,
			"%s belongs to rollout %s, which sizes and removes it: steer that with `serin abort` or `serin promote`", what, id)
	}
	return nil
}

// Target is one workload that is being scaled.
type Target struct {
	workload.Ref
	Connection string    `json:"connection,omitempty"`
	UID        types.UID `json:"uid"`
	Selector   string    `json:"selector,omitempty"`
	// FaultsAfter is the last crash from before, on the cluster's clock.
	FaultsAfter time.Time `json:"faultsAfter,omitzero"`
}

// PlannedResize is what scaling one workload will take.
type PlannedResize struct {
	Target
	From int32 `json:"from"`
	// Mismatch is the precondition that does not hold, if any.
	Mismatch string      `json:"mismatch,omitempty"`
	Steps    []int32     `json:"steps,omitempty"`
	Checks   checks.Plan `json:"checks,omitzero"`
	Warnings []string    `json:"warnings,omitempty"`
}

// PlanResize tries the write as a dry run, and changes nothing. The request must have its defaults.
func PlanResize(
	ctx context.Context, access checks.Access, connection string, ref workload.Ref, request protocol.ScaleRequest,
) (plan PlannedResize, _ error) {
	var target kube.Workload
	client := access.Client
	to := *request.Replicas
	err := kube.OnFreshRead(func() (err error) {
		target, err = readTarget(ctx, client, ref)
		if err != nil || target.Desired == to {
			return err
		}
		return client.Resize(ctx, ref, target.ResourceVersion, to, kube.DryRun.DryRun)
	})
	if err != nil {
		return plan, client.Refusal("", err)
	}
	plan = PlannedResize{Target: Target{Ref: ref, Connection: connection, UID: target.UID, Selector: target.Selector}, From: target.Desired}
	plan.Mismatch = FirstMove(request, plan.From, to).mismatch(target)
	if plan.Mismatch != "" || plan.From == to {
		return plan, nil
	}
	plan.Warnings, err = whoWillUndo(ctx, client, ref, target, to)
	if err != nil || request.Hold == nil {
		return plan, err
	}
	return plan, client.Refusal("", plan.addSteps(ctx, access, target, request))
}

func whoWillUndo(ctx context.Context, client *kube.Client, ref workload.Ref, target kube.Workload, to int32) (warnings []string, _ error) {
	if writer := ownership.OtherWriter(target); writer != "" {
		warnings = append(warnings, fmt.Sprintf("%s manages %s, and may put its size back", writer, ref))
	}
	hpas, err := client.AutoscalingV2().HorizontalPodAutoscalers(ref.Namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return append(warnings, "without the right to list HPAs, Serin did not check whether one will undo this"), nil
	}
	for i := range hpas.Items {
		if hpa := &hpas.Items[i]; autoscale.Scales(hpa, ref.Kind, ref.Name) && autoscale.Undoes(hpa, to) != "" {
			warnings = append(warnings, ref.String()+": "+autoscale.Undoes(hpa, to))
		}
	}
	return warnings, kube.FailedTo("list HPAs", err)
}

func (p *PlannedResize) addSteps(ctx context.Context, access checks.Access, target kube.Workload, request protocol.ScaleRequest) error {
	p.Steps = []int32{*request.Replicas}
	if by, percent := request.By.Amount(); by > 0 {
		p.Steps = workload.Steps(p.From, *request.Replicas, by, percent)
	}
	switch {
	case len(p.Steps) > workload.MostSteps:
		return verdict.New(spec.Refused, spec.CauseInvalid, "that takes more than %d steps: raise --by", workload.MostSteps)
	case p.Kind == workload.Job:
		return verdict.Refusal(spec.CauseInvalid, "a Job's pods are not waited for, so it has no steps: leave out --by and --hold")
	case p.Selector == "":
		return verdict.New(spec.Refused, spec.CauseUnsafe, "the scale of %s has no selector, so its pods cannot be watched: "+
			"leave out --by and --hold, or give its CRD a labelSelectorPath", p.Ref)
	case target.Ready < target.Desired:
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s has only %s, and each step waits for all of its pods", p.Ref, target.Size))
	}
	return p.planChecks(ctx, access, target, request)
}

// planChecks compares the pods with their own past: they count as stable before the first step, and as the canary after it.
func (p *PlannedResize) planChecks(ctx context.Context, access checks.Access, target kube.Workload, request protocol.ScaleRequest) error {
	pods, err := kube.ListPods(ctx, access.Client, p.Namespace, canary.WithoutCanaries(p.Selector))
	if err != nil {
		return err
	}
	services, err := access.Client.CoreV1().Services(p.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil && !apierrors.IsForbidden(err) { // they only help to find the metrics
		return err
	}
	standIn := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: *cmp.Or(target.Spec.Template.Value, &corev1.PodTemplateSpec{})}}
	planner := checks.Planner{
		Access: access, Request: spec.Request{Namespace: p.Namespace, Rollout: spec.Rollout{Judging: request.Judging}}, Canary: standIn,
		Variables: checks.Variables{Namespace: p.Namespace, Deployment: p.Name, Canary: p.Name},
		Serving:   slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !health.Serving(pod) }),
		Services:  canary.ClusterState{Services: services.Items}.ServicesOf(standIn.Spec.Template.Labels),
	}
	p.Checks = planner.PlanScaling(ctx)
	p.Warnings = append(p.Warnings, planner.Warnings...)
	return verdict.Refusal(planner.Cause(), planner.Problems...).Err()
}
