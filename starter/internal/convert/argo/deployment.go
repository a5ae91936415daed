package argo

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

// update is the part of a strategy that belongs in the Deployment.
type update struct {
	maxSurge, maxUnavailable *intstr.IntOrString
	// pods is what Argo adds to stable's pods. A Service may select by it.
	pods podMetadata
}

func (c *converter) convertWorkload(strategyAt convert.Place, how update) {
	at, source := convert.In(c.Source), c.rollout.Spec
	switch {
	case source.WorkloadRef != nil:
		c.useDeployment(strategyAt, how)
	case len(source.Template.Spec.Containers) == 0 || source.Selector == nil:
		c.Refuse(at.Key("spec"), "the Rollout has no workloadRef, and lacks a selector or a pod template: give its whole manifest")
	default:
		c.Deployment = c.deployment(how)
	}
}

func (c *converter) useDeployment(strategyAt convert.Place, how update) {
	at, source := convert.In(c.Source).Key("spec.workloadRef"), c.rollout.Spec
	if source.WorkloadRef.Kind != "Deployment" {
		c.Refuse(at, "Serin releases only Deployments, and workloadRef names another kind: move its pod template into the Rollout")
	}
	var unused []string
	for key, isSet := range map[string]bool{
		"labels": len(c.rollout.Metadata.Labels) > 0, "annotations": len(c.rollout.Metadata.Annotations) > 0,
		"replicas": source.Replicas != nil, "selector": source.Selector != nil, "template": c.Source.Has("spec", "template"),
		"minReadySeconds": source.MinReadySeconds != 0, "revisionHistoryLimit": source.RevisionHistoryLimit != nil,
		"maxSurge": how.maxSurge != nil, "maxUnavailable": how.maxUnavailable != nil,
	} {
		if isSet {
			unused = append(unused, key)
		}
	}
	if len(unused) > 0 {
		slices.Sort(unused)
		c.Note(at, "%s left out: Deployment %s has its own, so compare them", words.List(unused), c.Request.Deployment)
	}
	if len(how.pods.Labels)+len(how.pods.Annotations) > 0 {
		c.Note(strategyAt, "the metadata for stable's pods is left out: add it to the pod template of Deployment %s", c.Request.Deployment)
	}
}

func (c *converter) deployment(how update) *appsv1.Deployment {
	source := c.rollout.Spec
	deployment := &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{
			Name: c.Request.Deployment, Namespace: c.Request.Namespace, Labels: c.rollout.Metadata.Labels, Annotations: c.annotations(),
		},
		Spec: appsv1.DeploymentSpec{
			Replicas: source.Replicas, Selector: source.Selector, Template: source.Template, MinReadySeconds: source.MinReadySeconds,
			RevisionHistoryLimit: source.RevisionHistoryLimit, ProgressDeadlineSeconds: source.ProgressDeadlineSeconds,
		},
	}
	pods := &deployment.Spec.Template
	pods.Labels, pods.Annotations = labels.Merge(pods.Labels, how.pods.Labels), labels.Merge(pods.Annotations, how.pods.Annotations)
	if cmp.Or(how.maxSurge, how.maxUnavailable) != nil {
		deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: how.maxSurge, MaxUnavailable: how.maxUnavailable}
	}
	return deployment
}

// annotations leaves out those that mean something only on Argo's Rollout.
func (c *converter) annotations() map[string]string {
	kept := maps.Clone(c.rollout.Metadata.Annotations)
	at := convert.In(c.Source).Key("metadata.annotations")
	for key := range kept {
		switch {
		case strings.HasPrefix(key, "notifications.argoproj.io/"):
			c.Note(at, "annotation %s left out: for notifications, set notify", key)
		case strings.HasPrefix(key, "rollout.argoproj.io/"), key == corev1.LastAppliedConfigAnnotation:
			c.Note(at, "annotation %s left out: it describes Argo's Rollout", key)
		default:
			continue
		}
		delete(kept, key)
	}
	return kept
}
