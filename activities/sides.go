package activities

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Subject is what the activities that wait and watch know of a rollout.
type Subject struct {
	lock.Lock
	Stable canary.Stable `json:"stable"`
	Sizing canary.Sizing `json:"sizing"`
	// CanaryDigest is that of the canary's pod spec. It is empty for an undo, which has no canary.
	CanaryDigest string        `json:"canaryDigest,omitempty"`
	ReadyTimeout spec.Duration `json:"readyTimeout"`
}

// sides follows stable and the canary.
type sides struct {
	Subject
	client         *kube.Client
	watches        *kube.WatchSet
	stable, canary kube.Cache[*appsv1.Deployment]
	canaryPods     kube.Cache[*corev1.Pod]
	hpa            kube.Cache[*autoscalingv2.HorizontalPodAutoscaler]
}

// follow opens a watches, which the caller must close.
func (a *Activities) follow(subject Subject) (*sides, error) {
	client, err := a.Connections.Client(subject.Connection)
	if err != nil {
		return nil, err
	}
	s := &sides{Subject: subject, client: client, watches: client.NewWatchSet(subject.Namespace)}
	s.stable = s.watches.Deployment(s.Deployment)
	if s.hasCanary() {
		s.canary, s.canaryPods = s.watches.Deployment(s.CanaryName()), s.watches.Pods(s.PodSelector())
	}
	if s.Sizing.Autoscaled {
		s.hpa = s.watches.HPA(s.CanaryName())
	}
	return s, nil
}

func (s Subject) hasCanary() bool { return s.CanaryDigest != "" }

// ourCanary is nil while the feed has yet to show it, and after it is deleted.
func (s *sides) ourCanary() *appsv1.Deployment {
	if deployment := s.canary.One(); deployment != nil && s.Made(deployment) {
		return deployment
	}
	return nil
}

func (s *sides) count() spec.Pods {
	var pods spec.Pods
	if stable := s.stable.One(); stable != nil {
		pods.Stable = spec.PodCount{Ready: stable.Status.ReadyReplicas, Desired: health.Desired(stable), Updated: stable.Status.UpdatedReplicas}
	}
	if s.hasCanary() && s.ourCanary() != nil {
		pods.Canary = spec.PodCount{Ready: health.CountServing(s.canaryPods.All()), Desired: health.Desired(s.ourCanary())}
	}
	pods.Share = s.Sizing.Share(pods.Canary.Ready, pods.Stable.Ready)
	return pods
}

// canaryReady reports whether enough of at least so many pods serve, and have done so for minReadySeconds.
func (s *sides) canaryReady(atLeast int32) bool {
	deployment, enough := s.ourCanary(), health.Enough(atLeast)
	return deployment != nil && deployment.Status.AvailableReplicas >= enough && health.CountServing(s.canaryPods.All()) >= enough
}

// notReady is the verdict on a canary that has missed its deadline.
func (s *sides) notReady(ctx context.Context) error {
	deployment := s.ourCanary()
	if deployment == nil {
		return deleted("Deployment", s.CanaryName())
	}
	return s.explain(ctx, health.WhyNotReady(deployment, s.canaryPods.All(), s.ReadyTimeout))
}

// confirmHealthy asks the server, since a watch whose connection has died just goes quiet.
func (s *sides) confirmHealthy(ctx context.Context) ([]*corev1.Pod, error) {
	pods, err := listPods(ctx, s.client, s.Namespace, s.PodSelector())
	if err != nil {
		return nil, err
	}
	if fault := s.Stable.ExitsAtStart.FirstFault(pods); fault != nil {
		return nil, s.explain(ctx, fault)
	}
	return pods, nil
}

func listPods(ctx context.Context, client *kube.Client, namespace, selector string) (pods []*corev1.Pod, _ error) {
	list, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods, failedTo("list pods", err)
}

func (s *sides) explain(ctx context.Context, fault *health.Fault) *verdict.Verdict {
	return logs{s.client, s.Namespace, s.Stable.Templates}.explain(ctx, fault)
}
