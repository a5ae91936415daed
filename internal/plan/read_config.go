package plan

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// readConfigs keeps those of the request's ConfigMaps that differ from the cluster's, and reads the Secrets that it changes.
func (p reader) readConfigs(ctx context.Context, next corev1.PodTemplateSpec) error {
	for _, wanted := range p.request.ConfigMaps {
		if !template.Uses(next.Spec, template.ConfigMap, wanted.Name) {
			return verdict.New(spec.Refused, spec.CauseInvalid,
				"the pods do not use ConfigMap %s, so a canary would not test it: leave it out", wanted.Name)
		}
		live, err := kube.GetIfThere(ctx, p.client.CoreV1().ConfigMaps(p.target.Namespace), wanted.Name)
		if err != nil {
			return kube.FailedTo("read ConfigMap "+wanted.Name, err)
		}
		config := canary.LiveConfig{Wanted: wanted, Live: live}
		if live != nil && p.request.Origin.Merge {
			config.Kept, err = ownership.OthersKeys(live)
			if err != nil {
				return err
			}
			config.Wanted = canary.Keeping(wanted, live, config.Kept)
		}
		if config.Differs() {
			p.cluster.Configs = append(p.cluster.Configs, config)
		}
	}
	for _, secret := range p.request.Origin.Delivery.Secrets {
		live, err := kube.Configs(p.client, template.Secret, p.target.Namespace).Get(ctx, secret.Name, metav1.GetOptions{})
		if err != nil {
			return kube.FailedTo("read Secret "+secret.Name, err)
		}
		p.cluster.Secrets = append(p.cluster.Secrets, live)
	}
	if len(p.cluster.Configs)+len(p.cluster.Secrets) == 0 {
		return nil
	}
	return p.readUsers(ctx)
}

// readUsers lists who else may use a ConfigMap: the common workloads, which may have no pod just now, and the pods of other kinds.
func (p reader) readUsers(ctx context.Context) (failure error) {
	namespace, others := p.target.Namespace, metav1.ListOptions{LabelSelector: canary.WithoutCanaries("!" + canary.HooksLabel)}
	add := func(kind, name string, pod corev1.PodSpec) {
		if kind != "Deployment" || name != p.target.Deployment && !slices.Contains(p.request.Origin.Siblings, name) {
			p.cluster.Users = append(p.cluster.Users, canary.User{Name: kind + " " + name, Pod: pod})
		}
	}
	note := func(kinds string, err error) {
		if apierrors.IsForbidden(err) {
			p.cluster.UsersHidden = append(p.cluster.UsersHidden, kinds)
		} else if err != nil {
			failure = kube.FailedTo("list "+kinds, err)
		}
	}
	deployments, err := p.client.AppsV1().Deployments(namespace).List(ctx, others)
	note("Deployments", err)
	for _, other := range deployments.Items {
		add("Deployment", other.Name, other.Spec.Template.Spec)
	}
	sets, err := p.client.AppsV1().StatefulSets(namespace).List(ctx, others)
	note("StatefulSets", err)
	for _, other := range sets.Items {
		add("StatefulSet", other.Name, other.Spec.Template.Spec)
	}
	crons, err := p.client.BatchV1().CronJobs(namespace).List(ctx, others)
	note("CronJobs", err)
	for _, other := range crons.Items {
		add("CronJob", other.Name, other.Spec.JobTemplate.Spec.Template.Spec)
	}
	others.FieldSelector = "status.phase!=Succeeded,status.phase!=Failed"
	pods, err := p.client.CoreV1().Pods(namespace).List(ctx, others)
	note("pods", err)
	for _, pod := range pods.Items {
		owner := metav1.GetControllerOf(&pod)
		switch ofADeployment := labels.Set(pod.Labels).Has("pod-template-hash"); {
		case owner == nil:
			add("pod", pod.Name, pod.Spec)
		case !ofADeployment:
			add(owner.Kind, owner.Name, pod.Spec)
		}
	}
	return failure
}
