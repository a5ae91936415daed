// Package survey reads what HPAs depend on. It serves the commands that need no Temporal, and the activities too.
package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/workload"
)

const namespacesAtOnce = 8

// Explain explains those of the HPAs that are chosen. It needs all of their namespaces' HPAs, to see which overlap.
// Each namespace costs one list of pods, one of their usage, and one for each kind of target.
func Explain(ctx context.Context, client *kube.Client, all []autoscale.HPA, chosen func(*autoscale.HPA) bool,
	controller autoscale.Controller) []autoscale.Explanation {
	byNamespace, kinds := map[string][]*autoscale.HPA{}, &sharedCatalog{catalog: client.Catalog()}
	for i := range all {
		byNamespace[all[i].Namespace] = append(byNamespace[all[i].Namespace], &all[i])
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(namespacesAtOnce)
	explained := []autoscale.Explanation{}
	for name, hpas := range byNamespace {
		if !slices.ContainsFunc(hpas, chosen) {
			continue
		}
		group.Go(func() error {
			n := namespaceReader{client: client, name: name, kinds: kinds, listed: map[workload.Kind]listing{}}
			for _, input := range n.read(ctx, hpas, chosen) {
				input.Controller, input.Now = controller, time.Now()
				explanation := autoscale.Explain(input)
				mu.Lock()
				explained = append(explained, explanation)
				mu.Unlock()
			}
			return nil
		})
	}
	_ = group.Wait() // what cannot be read is an obstacle of that one HPA
	slices.SortFunc(explained, func(a, b autoscale.Explanation) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return explained
}

// sharedCatalog lets the namespaces, which are read in parallel, share one API discovery.
type sharedCatalog struct {
	mu      sync.Mutex
	catalog *kube.Catalog
}

// targetKind is as strict as the controller, which goes by group and kind.
func (k *sharedCatalog) targetKind(hpa *autoscale.HPA) (workload.Kind, *autoscale.Obstacle) {
	k.mu.Lock()
	defer k.mu.Unlock()
	ref := hpa.Spec.ScaleTargetRef
	entry, err := k.catalog.Find(cmp.Or(ref.APIVersion, "v1"), ref.Kind)
	if _, unknown := errors.AsType[*verdict.Verdict](err); err != nil && !unknown {
		return entry.Kind, autoscale.CouldNotRead("its target", err)
	}
	if err != nil || entry.Kind.Kind != ref.Kind || entry.Group != schema.FromAPIVersionAndKind(ref.APIVersion, "").Group {
		return entry.Kind, autoscale.WithoutTarget(fmt.Sprintf("apiVersion %q has no kind %s", ref.APIVersion, ref.Kind))
	}
	if !entry.Scalable || entry.Kind == workload.Job {
		return entry.Kind, autoscale.WithoutTarget("a " + ref.Kind + " has no scale subresource")
	}
	return entry.Kind, nil
}

type listing struct {
	list *unstructured.UnstructuredList
	err  error
}

type namespaceReader struct {
	client *kube.Client
	name   string
	kinds  *sharedCatalog
	listed map[workload.Kind]listing
}

func (n *namespaceReader) read(ctx context.Context, hpas []*autoscale.HPA, chosen func(*autoscale.HPA) bool) (inputs []autoscale.Input) {
	selectors := map[string]labels.Selector{}
	for _, hpa := range hpas {
		input := autoscale.Input{HPA: hpa}
		input.Size, input.Obstacle = n.size(ctx, hpa)
		if selector, err := labels.Parse(input.Size.Selector); err == nil && input.Size.Selector != "" {
			selectors[hpa.Name] = selector
		}
		if chosen(hpa) {
			inputs = append(inputs, input)
		}
	}
	var narrowed string
	if len(inputs) == 1 {
		narrowed = inputs[0].Size.Selector
	}
	pods, err := n.client.CoreV1().Pods(n.name).List(ctx, metav1.ListOptions{LabelSelector: narrowed})
	usage, usageObstacle := n.usage(ctx, narrowed)
	counted, countedBy := map[string][]*corev1.Pod{}, map[*corev1.Pod][]string{}
	for i := range pods.Items {
		for name, selector := range selectors {
			if pod := &pods.Items[i]; selector.Matches(labels.Set(pod.Labels)) {
				counted[name], countedBy[pod] = append(counted[name], pod), append(countedBy[pod], name)
			}
		}
	}
	for i := range inputs {
		input := &inputs[i]
		input.Pods, input.Usage, input.UsageObstacle = counted[input.HPA.Name], usage, usageObstacle
		if err != nil {
			input.Obstacle = cmp.Or(input.Obstacle, autoscale.CouldNotRead("its pods", err))
		}
		for _, pod := range input.Pods {
			input.Others = append(input.Others, countedBy[pod]...)
		}
		input.Others = sets.List(sets.New(input.Others...).Delete(input.HPA.Name))
	}
	return inputs
}

// size reads a scale subresource only for a custom resource. That of the others just repeats their fields.
func (n *namespaceReader) size(ctx context.Context, hpa *autoscale.HPA) (workload.Size, *autoscale.Obstacle) {
	kind, obstacle := n.kinds.targetKind(hpa)
	if obstacle != nil {
		return workload.Size{}, obstacle
	}
	found, listed := n.listed[kind]
	if !listed {
		found.list, found.err = n.client.Any(kind, n.name).List(ctx, metav1.ListOptions{})
		n.listed[kind] = found
	}
	if found.err != nil {
		return workload.Size{}, autoscale.CouldNotRead("its target", found.err)
	}
	i := slices.IndexFunc(found.list.Items, func(u unstructured.Unstructured) bool { return u.GetName() == hpa.Spec.ScaleTargetRef.Name })
	if i < 0 {
		return workload.Size{}, autoscale.WithoutTarget("there is no " + autoscale.TargetOf(hpa))
	}
	target, err := n.client.Measure(ctx, kind, &found.list.Items[i])
	if err != nil {
		return workload.Size{}, autoscale.CouldNotRead("its target's scale", err)
	}
	return target.Size, nil
}

func (n *namespaceReader) usage(ctx context.Context, selector string) (map[string]*metricsv1beta1.PodMetrics, *autoscale.Obstacle) {
	all, err := n.client.Usage(ctx, n.name, selector)
	switch {
	case apierrors.IsNotFound(err), apierrors.IsServiceUnavailable(err):
		return nil, autoscale.WithoutMetricsAPI()
	case err != nil:
		return nil, autoscale.CouldNotRead("the pods' usage", err)
	}
	byPod := map[string]*metricsv1beta1.PodMetrics{}
	for i := range all {
		byPod[all[i].Name] = &all[i]
	}
	return byPod, nil
}
