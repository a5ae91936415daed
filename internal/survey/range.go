package survey

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// Range follows an HPA and its target.
type Range struct {
	// WatchSet must be closed.
	WatchSet *kube.WatchSet
	// State describes what Within last saw.
	State string

	client *kube.Client
	// first is the HPA as it was read at the start. It is nil once the watch has caught up with it.
	first  *autoscale.HPA
	kind   workload.Kind
	hpa    kube.Cache[*autoscale.HPA]
	target kube.Cache[*unstructured.Unstructured]
	// pods is nil unless the target does not count its ready ones.
	pods *kube.Cache[*corev1.Pod]
}

// FollowRange refuses an HPA whose target cannot exist.
func FollowRange(ctx context.Context, client *kube.Client, namespace, name string) (*Range, error) {
	hpa, err := client.AutoscalingV2().HorizontalPodAutoscalers(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	kind, obstacle := (&sharedCatalog{catalog: client.Catalog()}).targetKind(hpa)
	if obstacle != nil {
		return nil, verdict.Refusal(spec.CauseInvalid, "HPA "+name+": "+obstacle.Text)
	}
	r := &Range{WatchSet: client.NewWatchSet(namespace), State: "its target has not been seen", client: client, first: hpa, kind: kind}
	r.hpa = r.WatchSet.HPA(name)
	r.target = r.WatchSet.Workload(workload.Ref{Kind: kind, Namespace: namespace, Name: hpa.Spec.ScaleTargetRef.Name})
	return r, nil
}

// Within reports whether the target's ready pods are at or above the minimum, and at or below the maximum.
func (r *Range) Within(ctx context.Context) (bool, error) {
	hpa, object := r.hpa.One(), r.target.One()
	if hpa == nil || r.first != nil && (hpa.Spec.MaxReplicas != r.first.Spec.MaxReplicas || autoscale.Min(hpa) != autoscale.Min(r.first)) {
		hpa = r.first // a watch that is shared with an earlier activity may lag
	} else {
		r.first = nil
	}
	if hpa == nil {
		return false, verdict.New(spec.Aborted, spec.CauseTargetChanged, "someone deleted the HPA")
	}
	if object == nil {
		r.State = "there is no " + autoscale.TargetOf(hpa)
		return false, nil
	}
	target, err := r.client.Measure(ctx, r.kind, object)
	if err != nil {
		return false, err
	}
	if target.ByPods && r.pods == nil {
		r.pods = new(r.WatchSet.Pods(target.Selector))
		r.WatchSet.Wake()
		return false, nil
	} else if target.ByPods {
		target.Size = target.Counting(health.CountServing(r.pods.All()))
	}
	r.State = fmt.Sprintf("%s has %s, and the range is %d to %d",
		autoscale.TargetOf(hpa), words.Count(target.Ready, "ready pod"), autoscale.Min(hpa), hpa.Spec.MaxReplicas)
	return target.Ready >= autoscale.Min(hpa) && target.Ready <= hpa.Spec.MaxReplicas, nil
}
