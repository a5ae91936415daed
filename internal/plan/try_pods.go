package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/template"
)

// tryPods returns why the rollout's pods could not be created or started.
// The API server accepts a Deployment even if it will reject all of its pods.
func (p dryRuns) tryPods(ctx context.Context) (problems []string, _ error) {
	plan := p.result.Plan
	problems, err := p.findUnmetNeeds(ctx)
	if err != nil {
		return nil, err
	}
	whose, next := "the new template", plan.Stable.Templates.New
	if plan.Canary != nil {
		whose, next = "the canary", plan.Canary.Spec.Template
	}
	rejection, err := p.tryPod(ctx, whose, next)
	for _, job := range plan.Jobs {
		if err == nil && rejection == "" {
			rejection, err = p.tryPod(ctx, "Job "+job.Name, job.Spec.Template)
		}
	}
	if err != nil || rejection == "" {
		return problems, err
	}
	lacking, err := p.client.Lacking(ctx, p.target.Namespace, []kube.Need{{Resource: "pods", Verbs: []string{"create"}}})
	if err != nil || len(lacking) > 0 {
		p.result.Notes = append(p.result.Notes, "Without the right to create pods, Serin did not try whether the cluster admits them")
		return problems, err
	}
	// A policy may reject every pod that no controller creates. It then rejects stable's too, and says nothing of the release.
	ofStable, err := p.tryPod(ctx, "stable", plan.Stable.Templates.Old)
	if ofStable != "" || p.request.Force {
		p.warnings = append(p.warnings, rejection)
		return problems, err
	}
	return append(problems, rejection+": create what it needs first, or change the template or that rule"), err
}

func (p dryRuns) tryPod(ctx context.Context, whose string, from corev1.PodTemplateSpec) (rejection string, _ error) {
	pod := &corev1.Pod{ObjectMeta: *from.ObjectMeta.DeepCopy(), Spec: from.Spec}
	pod.Name, pod.Namespace = p.target.CanaryName()+"-"+p.target.ID, p.target.Namespace
	if p.request.Origin.Delivery.FindNew(canary.ServiceAccount, pod.Spec.ServiceAccountName) != nil { // admission would look for it
		stables := p.result.Stable.Templates.Old.Spec.ServiceAccountName
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = stables, stables // the two must agree
	}
	err := tryCreate(ctx, p.client.CoreV1().Pods(p.target.Namespace), pod)
	switch {
	case !kube.Permanent(err):
		return "", kube.FailedTo("try to create a pod", err)
	case health.IsOverQuota(err.Error()): // the plan has looked at quotas, for all of the canary's pods
		return "", nil
	default:
		said := p.quote(err.Error())
		return fmt.Sprintf("the cluster rejects a pod of %s (%s)", whose, said), nil
	}
}

// findUnmetNeeds reads only the ConfigMaps and Secrets of which the new template needs more than stable's does.
func (p dryRuns) findUnmetNeeds(ctx context.Context) (problems []string, _ error) {
	templates, known := p.result.Stable.Templates, map[template.Need]*heldKeys{}
	for _, config := range p.cluster.Configs {
		known[template.Need{Kind: template.ConfigMap, Name: config.Wanted.Name}] = keysOf(canary.ConfigMapOf(config.Wanted))
	}
	for _, config := range p.undo.Configs { // it gets the content that the revision ran with
		known[template.Need{Kind: config.KindName(), Name: config.Name}] = &heldKeys{unknown: true}
	}
	for _, secret := range p.request.Origin.Delivery.Secrets {
		known[template.Need{Kind: template.Secret, Name: secret.Name}] = &heldKeys{keys: secret.Keys}
	}
	for _, object := range p.request.Origin.Delivery.New {
		known[template.Need{Kind: object.Kind, Name: object.Name}] = &heldKeys{keys: object.Keys}
	}
	met := template.Needs(templates.Old.Spec)
	for _, need := range template.Needs(templates.New.Spec) {
		object := template.Need{Kind: need.Kind, Name: need.Name}
		if known[object] == nil && slices.Contains(met, need) {
			continue
		}
		if known[object] == nil {
			held, err := p.readKeys(ctx, object)
			if err != nil {
				return nil, kube.FailedTo("read "+need.Kind+" "+need.Name, err)
			}
			known[object] = held
		}
		const fix = "add it first, or mark the reference as optional"
		switch held := known[object]; {
		case held.missing && need.Key == "":
			problems = append(problems, fmt.Sprintf("the new template needs %s %s, which does not exist: %s", need.Kind, need.Name, fix))
		case !held.missing && !held.unknown && need.Key != "" && !slices.Contains(held.keys, need.Key):
			problems = append(problems, fmt.Sprintf("the new template needs the key %s, which %s %s lacks: %s", need.Key, need.Kind, need.Name, fix))
		}
	}
	if p.request.Force && len(problems) > 0 { // an operator may be about to make it
		p.warnings = append(p.warnings, strings.Join(problems, "; "))
		return nil, nil
	}
	return problems, nil
}

// heldKeys are the names in a ConfigMap or a Secret. No value leaves readKeys.
type heldKeys struct {
	keys             []string
	missing, unknown bool
}

func keysOf(config *corev1.ConfigMap) *heldKeys {
	return &heldKeys{keys: slices.AppendSeq(slices.Collect(maps.Keys(config.Data)), maps.Keys(config.BinaryData))}
}

func (p dryRuns) readKeys(ctx context.Context, object template.Need) (held *heldKeys, err error) {
	if object.Kind == template.Secret {
		var secret *corev1.Secret
		secret, err = p.client.CoreV1().Secrets(p.target.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
		held = &heldKeys{keys: slices.Collect(maps.Keys(secret.Data))}
	} else {
		var config *corev1.ConfigMap
		config, err = p.client.CoreV1().ConfigMaps(p.target.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
		held = keysOf(config)
	}
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return &heldKeys{missing: apierrors.IsNotFound(err), unknown: apierrors.IsForbidden(err)}, nil
	}
	return held, err
}
