package node

import (
	"context"
	"errors"
	"log"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// retryDelay is the wait after a write that the API server refused.
const retryDelay = time.Second

// Scheduler binds pods to the node, or says in their status why they do not fit.
type Scheduler struct {
	client     kubernetes.Interface
	log        *log.Logger
	pods       listers.PodLister
	nodes      listers.NodeLister
	namespaces listers.NamespaceLister
	changed    wakeup
	justBound  sets.Set[types.UID] // bound, though the informer does not show it yet
}

// NewScheduler must be called before the informers are started.
func NewScheduler(client kubernetes.Interface, factory informers.SharedInformerFactory, log *log.Logger) (*Scheduler, error) {
	core := factory.Core().V1()
	s := &Scheduler{
		client: client, log: log, changed: newWakeup(),
		pods: core.Pods().Lister(), nodes: core.Nodes().Lister(), namespaces: core.Namespaces().Lister(),
	}
	onChange := cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { s.changed.notify() },
		UpdateFunc: func(_, _ any) { s.changed.notify() },
		DeleteFunc: func(any) { s.changed.notify() },
	}
	_, podsErr := core.Pods().Informer().AddEventHandler(onChange)
	_, nodesErr := core.Nodes().Informer().AddEventHandler(onChange)
	return s, errors.Join(podsErr, nodesErr)
}

// Run schedules until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		}
		if err := s.schedulePending(ctx); err != nil && ctx.Err() == nil {
			s.log.Printf("schedule: %v", err)
			time.AfterFunc(retryDelay, s.changed.notify)
		}
	}
}

func (s *Scheduler) schedulePending(ctx context.Context) error {
	pods, err := s.pods.List(labels.Everything())
	if err != nil {
		return err
	}
	placed, pending := s.partition(pods)
	if len(pending) == 0 {
		return nil
	}
	node, err := s.nodes.Get(nodeName)
	if err != nil {
		return err
	}
	room := &nodeInfo{node: node, namespaces: s.namespaces, requested: corev1.ResourceList{}}
	for _, pod := range placed {
		room.add(pod)
	}
	var errs []error
	for _, pod := range pending {
		if reason := room.whyNotFit(pod); reason != "" {
			errs = append(errs, ignoreStale(s.markUnschedulable(ctx, pod, reason)))
		} else if err := s.bind(ctx, pod); err != nil {
			errs = append(errs, ignoreStale(err))
		} else {
			s.justBound.Insert(pod.UID)
			room.add(pod)
		}
	}
	return errors.Join(errs...)
}

// partition returns the pods that take room on the node, and those that want some, oldest first.
func (s *Scheduler) partition(pods []*corev1.Pod) (placed, pending []*corev1.Pod) {
	stillUnseen := sets.New[types.UID]()
	for _, pod := range pods {
		switch {
		case finished(pod):
		case pod.Spec.NodeName == nodeName:
			placed = append(placed, pod)
		case s.justBound.Has(pod.UID):
			stillUnseen.Insert(pod.UID)
			placed = append(placed, pod)
		case pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0:
			pending = append(pending, pod)
		}
	}
	s.justBound = stillUnseen
	slices.SortFunc(pending, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return placed, pending
}

func (s *Scheduler) bind(ctx context.Context, pod *corev1.Pod) error {
	return s.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: nodeName},
	}, metav1.CreateOptions{})
}

func (s *Scheduler) markUnschedulable(ctx context.Context, pod *corev1.Pod, reason string) error {
	message := "0/1 nodes are available: 1 " + reason + "."
	if condition(&pod.Status, corev1.PodScheduled).Message == message {
		return nil
	}
	pod = pod.DeepCopy()
	setCondition(&pod.Status, corev1.PodScheduled, corev1.PodReasonUnschedulable, message)
	if _, err := s.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil {
		return err
	}
	warning{"FailedScheduling", message}.record(ctx, s.client, corev1.DefaultSchedulerName, pod)
	return nil
}
