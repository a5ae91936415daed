package plan

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	strictjson "sigs.k8s.io/json"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// readNeighbours finds the ready pods of other workloads behind stable's Services, which take a share of the requests too.
func (p reader) readNeighbours(ctx context.Context) error {
	for _, service := range p.cluster.ServicesOf(p.cluster.Stable.Spec.Template.Labels) {
		selector := canary.WithoutCanaries(metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: service.Spec.Selector}))
		if len(p.stableHashes) > 0 {
			selector += ",pod-template-hash notin (" + strings.Join(p.stableHashes, ",") + ")"
		}
		pods, err := kube.ListPods(ctx, p.client, p.target.Namespace, selector)
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
			return !health.Serving(pod) || health.IsOfDeployment(pod, p.target.Deployment)
		})
		if len(pods) > len(p.cluster.Neighbours.Pods) {
			p.cluster.Neighbours = canary.Neighbours{Service: service.Name, Pods: pods}
		}
	}
	return nil
}

const namesSuggested, podsSampled = 10, 30

var (
	vpas          = schema.GroupVersionResource{Group: "autoscaling.k8s.io", Version: "v1", Resource: "verticalpodautoscalers"}
	scaledObjects = schema.GroupVersionResource{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"}
)

// reader fills the draft with what the cluster holds.
type reader struct{ *draft }

// readStable refuses a template with fields from a newer Kubernetes: the canary and the promotion would drop them.
func (p reader) readStable(ctx context.Context) error {
	answer := p.client.AppsV1().RESTClient().Get().Namespace(p.target.Namespace).Resource("deployments").Name(p.target.Deployment).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	data, _ := answer.Raw() // its error lacks the server's message
	err := answer.Error()
	if apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, kube.Fenced) { // no Role would help there
		if lacking := p.checkPermissions(ctx, canary.Plan{}, nil); lacking != nil {
			return lacking
		}
	}
	if err != nil {
		return kube.FailedTo("read the Deployment", err)
	}
	p.cluster.Stable = &appsv1.Deployment{}
	var parts struct {
		Spec struct {
			Template json.RawMessage `json:"template"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(data, &parts); err != nil {
		return kube.FailedTo("decode the Deployment", err)
	}
	unknown, err := strictjson.UnmarshalStrict(parts.Spec.Template, &corev1.PodTemplateSpec{})
	if err != nil {
		return kube.FailedTo("decode the pod template", err)
	}
	if len(unknown) > 0 {
		return verdict.New(spec.Refused, spec.CauseUnsafe,
			"the template of %s has a field that this Serin would drop (%v): upgrade Serin", p.target.Deployment, unknown[0])
	}
	return kube.FailedTo("decode the Deployment", json.Unmarshal(data, p.cluster.Stable))
}

func (p reader) notFound(ctx context.Context) error {
	fix := "check the name, --namespace and --context"
	if p.request.Origin.Manifest {
		fix += ", and install a first version with your own tool: Helm could not adopt one that Serin had made"
	}
	// The names are only a help, so it does not matter why they cannot be had.
	others, err := p.client.AppsV1().Deployments(p.target.Namespace).List(ctx, metav1.ListOptions{Limit: namesSuggested})
	if err == nil && len(others.Items) > 0 && others.Continue == "" {
		var names []string
		for _, other := range others.Items {
			names = append(names, other.Name)
		}
		fix = "it has " + words.List(names) + "; " + fix
	}
	return verdict.New(spec.Refused, spec.CauseNotFound, "namespace %s has no Deployment %s: %s", p.target.Namespace, p.target.Deployment, fix)
}

// readCluster skips what the caller may not read. checkPermissions refuses if the rollout needs that.
func (p reader) readCluster(ctx context.Context, next corev1.PodTemplateSpec) error {
	if p.request.Undo {
		return p.readForUndo(ctx)
	}
	cluster, namespace, all := &p.cluster, p.target.Namespace, metav1.ListOptions{}
	core := p.client.CoreV1()
	reads := []struct {
		what, unchecked string
		read            func() error
	}{
		{"Services", "", func() error {
			list, err := core.Services(namespace).List(ctx, all)
			cluster.Services = list.Items
			return err
		}},
		{"HPAs", "", func() error { return p.readAutoscalers(ctx) }},
		{"pods", "", func() error { return p.readPods(ctx) }},
		{"PodDisruptionBudgets", "which of them cover the canary", func() error {
			list, err := p.client.PolicyV1().PodDisruptionBudgets(namespace).List(ctx, all)
			cluster.Budgets = list.Items
			return err
		}},
		{"ResourceQuotas", "that the canary has room", func() error {
			list, err := core.ResourceQuotas(namespace).List(ctx, all)
			cluster.Quotas = list.Items
			return err
		}},
		{"NetworkPolicies", "", func() error {
			list, err := p.client.NetworkingV1().NetworkPolicies(namespace).List(ctx, all)
			cluster.Policies, cluster.PoliciesHidden = list.Items, apierrors.IsForbidden(err)
			return err
		}},
		{"VerticalPodAutoscalers", "", func() (err error) {
			cluster.VPAs, err = kube.CustomObjects[*canary.VPA](p.client, vpas, namespace).List(ctx)
			return err
		}},
		{"PersistentVolumeClaims", "", func() error { return p.readClaims(ctx, next) }},
	}
	forbidden := make([]bool, len(reads))
	var group errgroup.Group
	for i, read := range reads {
		group.Go(func() error {
			err := read.read()
			forbidden[i] = apierrors.IsForbidden(err)
			if forbidden[i] {
				return nil
			}
			return kube.FailedTo("read "+read.what, err)
		})
	}
	err := group.Wait()
	for i, read := range reads {
		if forbidden[i] && read.unchecked != "" {
			p.warn("without the right to list %s, Serin did not check %s", read.what, read.unchecked)
		}
	}
	if err != nil {
		return err
	}
	if err := p.readRoutes(ctx); err != nil {
		return err
	}
	if p.request.Traffic.Mode == spec.TrafficMirror {
		p.readMirroring(ctx)
	}
	if p.request.Traffic.Mode == spec.TrafficPods {
		if err := p.readNeighbours(ctx); err != nil {
			return err
		}
	}
	if p.request.Prometheus != nil {
		cluster.Monitors.Pods, cluster.Monitors.Services, err = metrics.MonitorSelectors(ctx, p.client, namespace)
		if err != nil {
			return kube.FailedTo("list monitors", err)
		}
	}
	if err := p.readScaledObject(ctx); err != nil {
		return err
	}
	return p.readPolicies(ctx, next)
}

// stableHPA is nil if it has none.
func (p reader) stableHPA() *autoscale.HPA {
	for i := range p.cluster.HPAs {
		if hpa := &p.cluster.HPAs[i]; autoscale.Scales(hpa, workload.Deployment, p.target.Deployment) {
			return hpa
		}
	}
	return nil
}

func (p reader) readScaledObject(ctx context.Context) (err error) {
	hpa := p.stableHPA()
	if p.request.Traffic.Mode != spec.TrafficRoute || hpa == nil || canary.ScaledObjectOf(hpa) == "" {
		return nil
	}
	objects := kube.CustomObjects[*canary.ScaledObject](p.client, scaledObjects, p.target.Namespace)
	p.cluster.ScaledObject, err = objects.Get(ctx, canary.ScaledObjectOf(hpa), metav1.GetOptions{})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return kube.FailedTo("read the ScaledObject", err)
}

func (p reader) readAutoscalers(ctx context.Context) error {
	hpas, err := p.client.AutoscalingV2().HorizontalPodAutoscalers(p.target.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	p.cluster.HPAs = hpas.Items
	mayCountTheCanary := func(hpa autoscale.HPA) bool { // another canary's HPA counts only its own pods
		return !autoscale.Scales(&hpa, workload.Deployment, p.target.Deployment) && hpa.Labels[canary.RolloutLabel] == ""
	}
	if p.request.Traffic.Mode != spec.TrafficRoute && !slices.ContainsFunc(hpas.Items, mayCountTheCanary) {
		return nil
	}
	deployments, err := p.client.AppsV1().Deployments(p.target.Namespace).List(ctx, metav1.ListOptions{})
	p.cluster.Deployments = deployments.Items
	return err
}

func (p reader) replicaSets(ctx context.Context) ([]appsv1.ReplicaSet, error) {
	ofStable := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(p.cluster.Stable.Spec.Selector)}
	sets, err := p.client.AppsV1().ReplicaSets(p.target.Namespace).List(ctx, ofStable)
	return sets.Items, err
}

// readPods reads a few pods of the ReplicaSet that has stable's present template.
func (p reader) readPods(ctx context.Context) error {
	sets, err := p.replicaSets(ctx)
	if err != nil {
		return err
	}
	selector := p.cluster.Stable.Spec.Selector
	for _, set := range sets {
		if template.IsCurrent(p.cluster.Stable, &set) {
			selector = set.Spec.Selector
		}
		if hash := set.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hash != "" && metav1.IsControlledBy(&set, p.cluster.Stable) {
			p.stableHashes = append(p.stableHashes, hash)
		}
	}
	p.checks.StablePods = canary.WithoutCanaries(metav1.FormatLabelSelector(selector))
	pods, err := p.client.CoreV1().Pods(p.target.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: p.checks.StablePods, FieldSelector: "status.phase=Running", Limit: podsSampled,
	})
	for i := range pods.Items {
		p.cluster.Pod = &pods.Items[i]
		if health.Serving(p.cluster.Pod) {
			p.cluster.Serving = append(p.cluster.Serving, p.cluster.Pod)
		}
	}
	p.checks.Serving = p.cluster.Serving
	return err
}

// readClaims assumes that a claim which it may not read allows only one writer, which is the safe guess.
func (p reader) readClaims(ctx context.Context, next corev1.PodTemplateSpec) error {
	for _, volume := range next.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		if created := p.request.Origin.Delivery.FindNew(canary.Claim, name); created != nil {
			p.cluster.Claims = append(p.cluster.Claims, corev1.PersistentVolumeClaim{
				ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{AccessModes: created.AccessModes},
			})
			continue
		}
		claim, err := p.client.CoreV1().PersistentVolumeClaims(p.target.Namespace).Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			p.warn("PersistentVolumeClaim %s does not exist, and the canary cannot start until it does", name)
		case apierrors.IsForbidden(err):
			p.warn("without the right to get PersistentVolumeClaim %s, Serin takes it to be for a single writer", name)
			p.cluster.Claims = append(p.cluster.Claims, corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}})
		case err != nil:
			return err
		default:
			p.cluster.Claims = append(p.cluster.Claims, *claim)
		}
	}
	return nil
}
