package scaling

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"go.temporal.io/sdk/activity"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/diff"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/survey"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// WrittenHPA is an HPA as it was stored, or in a dry run would be.
type WrittenHPA struct {
	spec.Adjusted
	Created  bool     `json:"created,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// PlanHPA checks the settings, and tries the write as a dry run.
func PlanHPA(ctx context.Context, client *kube.Client, settings spec.HPASettings) (WrittenHPA, error) {
	written, err := (&hpaEdit{client: client, settings: settings, dryRun: kube.DryRun.DryRun}).run(ctx)
	return written, client.Refusal("", err)
}

// WriteHPA applies the settings to the HPA as it is now, which may differ from the planned one.
func WriteHPA(ctx context.Context, client *kube.Client, settings spec.HPASettings, planned WrittenHPA) (WrittenHPA, error) {
	written, err := (&hpaEdit{client: client, settings: settings}).run(ctx)
	if replyWasLost := activity.GetInfo(ctx).Attempt > 1 && !written.Changed; replyWasLost {
		written.Changed, written.Created, written.Diff = planned.Changed, planned.Created, planned.Diff
	}
	return written, kube.FailedTo("write "+planned.String(), err)
}

type hpaEdit struct {
	client   *kube.Client
	settings spec.HPASettings
	dryRun   []string

	ref      workload.Ref
	all      []autoscale.HPA
	warnings []string
}

func (e *hpaEdit) run(ctx context.Context) (written WrittenHPA, err error) {
	e.ref, err = resolve(e.client, e.settings.Target)
	if err != nil {
		return written, err
	}
	if e.ref.Kind == workload.Job || e.ref.Kind.ClusterWide {
		return written, verdict.New(spec.Refused, spec.CauseInvalid, "no HPA can scale %s: use `serin scale`", e.ref)
	}
	var existing, stored *autoscale.HPA
	err = kube.OnFreshRead(func() (err error) {
		e.warnings = nil
		target, err := readTarget(ctx, e.client, e.ref)
		if err == nil {
			existing, err = e.find(ctx)
		}
		if err != nil {
			return err
		}
		wanted := autoscale.Apply(existing, e.ref, e.settings)
		if err := e.check(ctx, target, existing, wanted); err != nil {
			return err
		}
		stored, err = e.store(ctx, existing, wanted)
		return err
	})
	if err != nil {
		return written, err
	}
	written.Object, written.Created = hpaObject(stored), existing == nil
	written.Warnings = slices.Concat(e.warnings, e.obstacles(ctx, stored))
	written.Diff, err = diff.Between(settingsOf(existing), settingsOf(stored))
	if err != nil {
		return written, err
	}
	written.Changed, stored.APIVersion, stored.Kind = len(written.Diff) > 0, written.APIVersion, written.Kind
	written.Result, err = presentable(stored)
	return written, err
}

// find returns nil if the target has no HPA.
func (e *hpaEdit) find(ctx context.Context) (*autoscale.HPA, error) {
	list, err := e.client.AutoscalingV2().HorizontalPodAutoscalers(e.ref.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	e.all = list.Items
	return e.choose()
}

// choose picks the HPA to update among those of the namespace.
func (e *hpaEdit) choose() (*autoscale.HPA, error) {
	own := slices.DeleteFunc(slices.Clone(e.all), func(hpa autoscale.HPA) bool { return !autoscale.Scales(&hpa, e.ref.Kind, e.ref.Name) })
	name := autoscale.Apply(nil, e.ref, e.settings).Name
	isNamed := func(hpa autoscale.HPA) bool { return hpa.Name == name }
	switch i := slices.IndexFunc(own, isNamed); {
	case i >= 0 && e.settings.Name != "":
		return &own[i], nil
	case len(own) > 1:
		return nil, verdict.New(spec.Refused, spec.CauseUnsafe,
			"HPAs %s and %s both scale %s, which stops both: delete one, or choose with --name", own[0].Name, own[1].Name, e.ref)
	case len(own) == 1:
		if e.settings.Name != "" {
			e.warn("%s already has HPA %s, which is updated in place of making %s: two would stop each other", e.ref, own[0].Name, name)
		}
		return &own[0], nil
	case slices.ContainsFunc(e.all, isNamed):
		return nil, verdict.New(spec.Refused, spec.CauseUnsafe, "HPA %s exists, and scales something else: choose another --name", name)
	default:
		return nil, nil
	}
}

func (e *hpaEdit) warn(format string, args ...any) {
	e.warnings = append(e.warnings, fmt.Sprintf(format, args...))
}

// check lets the range of an HPA that lacks its requests be changed, since that makes nothing worse.
func (e *hpaEdit) check(ctx context.Context, target kube.Workload, existing, wanted *autoscale.HPA) error {
	problems := autoscale.Problems(wanted)
	if owner := metav1.GetControllerOf(wanted); owner != nil {
		problems = append(problems, fmt.Sprintf("HPA %s belongs to %s %s, which would put it back: change that instead",
			wanted.Name, owner.Kind, owner.Name))
	} else if tool := ownership.OtherWriter(wanted); tool != "" {
		e.warn("%s manages HPA %s, and will put it back: make the change in Git too", tool, wanted.Name)
	}
	if existing != nil && e.settings.MinReplicas != nil && e.minimumIsHeld(ctx) {
		return verdict.New(spec.Refused, spec.CauseBusy, "a rollout of %s holds the minimum of HPA %s, and will put the old one back: "+
			"set it once that has ended", e.ref.Name, existing.Name)
	}
	if existing == nil || !equality.Semantic.DeepEqual(existing.Spec.Metrics, wanted.Spec.Metrics) {
		pod, err := e.podOf(ctx, target)
		if err != nil {
			return err
		}
		if lack := autoscale.MissingRequest(wanted.Spec.Metrics, pod); lack != "" && len(pod.Containers) > 0 {
			problems = append(problems, fmt.Sprintf("in %s, %s, so the HPA could not compute a utilization: "+
				"add the request, or target an amount, as in --cpu 200m", e.ref, lack))
		}
	}
	return verdict.Refusal(spec.CauseInvalid, problems...).Err()
}

// minimumIsHeld is false for a caller who may not read Leases.
func (e *hpaEdit) minimumIsHeld(ctx context.Context) bool {
	name := canary.Target{Deployment: e.ref.Name}.LockName()
	lease, err := e.client.CoordinationV1().Leases(e.ref.Namespace).Get(ctx, name, metav1.GetOptions{})
	return err == nil && e.ref.Kind == workload.Deployment && lease.Annotations[lock.MinReplicasKey] != ""
}

// podOf has no containers for a custom resource that has neither a template nor a pod.
func (e *hpaEdit) podOf(ctx context.Context, target kube.Workload) (corev1.PodSpec, error) {
	var written corev1.PodSpec
	var running *corev1.Pod
	if template := target.Spec.Template.Value; template != nil {
		written = template.Spec
	}
	if target.Selector != "" {
		pods, err := e.client.CoreV1().Pods(e.ref.Namespace).List(ctx, metav1.ListOptions{
			LabelSelector: canary.WithoutCanaries(target.Selector), FieldSelector: "status.phase=Running", Limit: 1,
		})
		if err != nil && !apierrors.IsForbidden(err) {
			return written, err
		}
		if len(pods.Items) > 0 {
			running = &pods.Items[0]
		}
	}
	return autoscale.AsAdmitted(written, written, running), nil
}

// store patches only what differs, so that the fields of a newer Kubernetes stay.
func (e *hpaEdit) store(ctx context.Context, existing, wanted *autoscale.HPA) (*autoscale.HPA, error) {
	hpas := e.client.AutoscalingV2().HorizontalPodAutoscalers(wanted.Namespace)
	if existing == nil {
		return hpas.Create(ctx, wanted, metav1.CreateOptions{FieldManager: ownership.ScalingManager, DryRun: e.dryRun})
	}
	if equality.Semantic.DeepEqual(existing, wanted) {
		return existing.DeepCopy(), nil
	}
	unversioned := existing.DeepCopy()
	unversioned.ResourceVersion = ""       // so that the patch has it, as a precondition
	before, _ := json.Marshal(unversioned) // an HPA always encodes
	after, _ := json.Marshal(wanted)
	patch, err := strategicpatch.CreateTwoWayMergePatch(before, after, wanted)
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: ownership.ScalingManager, DryRun: e.dryRun}
	return hpas.Patch(ctx, wanted.Name, types.StrategicMergePatchType, patch, options)
}

// obstacles says at once what the controller would put into the HPA's conditions at its next sync.
func (e *hpaEdit) obstacles(ctx context.Context, stored *autoscale.HPA) (warnings []string) {
	isIt := func(hpa *autoscale.HPA) bool { return hpa.Name == stored.Name }
	all := append(slices.DeleteFunc(e.all, func(hpa autoscale.HPA) bool { return isIt(&hpa) }), *stored)
	for _, obstacle := range survey.Explain(ctx, e.client, all, isIt, autoscale.DefaultController)[0].Obstacles {
		if obstacle.Broken() && obstacle.Cause != autoscale.NoMetrics && obstacle.Cause != autoscale.BadMetric { // those need a sync or two
			warnings = append(warnings, words.Line(fmt.Sprintf("HPA %s: %s", stored.Name, obstacle.Text), kube.LongestMessage))
		}
	}
	return warnings
}

func hpaObject(hpa *autoscale.HPA) spec.Object {
	return spec.Object{APIVersion: "autoscaling/v2", Kind: "HorizontalPodAutoscaler", Namespace: hpa.Namespace, Name: hpa.Name}
}

type hpaSettings struct {
	Labels      map[string]string                         `json:"labels,omitempty"`
	Annotations map[string]string                         `json:"annotations,omitempty"`
	Spec        autoscalingv2.HorizontalPodAutoscalerSpec `json:"spec"`
}

func settingsOf(hpa *autoscale.HPA) *hpaSettings {
	if hpa == nil {
		return nil
	}
	annotations := maps.Clone(hpa.Annotations)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	return &hpaSettings{hpa.Labels, annotations, hpa.Spec}
}
