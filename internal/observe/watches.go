// Package observe watches stable, the canary and the routes, and says when a wait is over or something is at fault. It writes nothing.
package observe

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// RolloutRef is what the activities that wait and watch know of a rollout.
type RolloutRef struct {
	lock.Lock
	Stable canary.Stable `json:"stable"`
	Sizing canary.Sizing `json:"sizing"`
	// CanaryDigest is that of the canary's pod spec. It is empty for an undo, which has no canary.
	CanaryDigest string        `json:"canaryDigest,omitempty"`
	ReadyTimeout spec.Duration `json:"readyTimeout"`
	// Secrets names those that the release brings, whose values must not show in what is quoted from a pod.
	Secrets []string `json:"secrets,omitempty"`
}

// watches has the caches of stable and the canary.
type watches struct {
	RolloutRef
	client         *kube.Client
	set            *kube.WatchSet
	stable, canary kube.Cache[*appsv1.Deployment]
	canaryPods     kube.Cache[*corev1.Pod]
	hpa            kube.Cache[*autoscalingv2.HorizontalPodAutoscaler]
}

// startWatches opens a WatchSet, which the caller must close.
func startWatches(client *kube.Client, rollout RolloutRef) *watches {
	s := &watches{RolloutRef: rollout, client: client, set: client.NewWatchSet(rollout.Namespace)}
	s.stable = s.set.Deployment(s.Deployment)
	if s.hasCanary() {
		s.canary, s.canaryPods = s.set.Deployment(s.CanaryName()), s.set.Pods(s.PodSelector())
	}
	if s.Sizing.Autoscaled {
		s.hpa = s.set.HPA(s.CanaryName())
	}
	return s
}

func (s RolloutRef) hasCanary() bool { return s.CanaryDigest != "" }

// ourCanary is nil until the cache shows the canary, and after it is deleted.
func (s *watches) ourCanary() *appsv1.Deployment {
	if deployment := s.canary.One(); deployment != nil && s.Made(deployment) {
		return deployment
	}
	return nil
}

func (s *watches) count() spec.Pods {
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
func (s *watches) canaryReady(atLeast int32) bool {
	deployment, enough := s.ourCanary(), health.Enough(atLeast)
	return deployment != nil && deployment.Status.AvailableReplicas >= enough && health.CountServing(s.canaryPods.All()) >= enough
}

// notReady is the verdict on a canary that has missed its deadline.
func (s *watches) notReady(ctx context.Context) error {
	deployment := s.ourCanary()
	if deployment == nil {
		return canary.Deleted("Deployment", s.CanaryName())
	}
	return s.explain(ctx, health.WhyNotReady(deployment, s.canaryPods.All(), s.ReadyTimeout))
}

// confirmHealthy asks the API server, since a watch whose connection has died reports nothing.
func (s *watches) confirmHealthy(ctx context.Context) ([]*corev1.Pod, error) {
	pods, err := kube.ListPods(ctx, s.client, s.Namespace, s.PodSelector())
	if err != nil {
		return nil, err
	}
	if fault := s.Stable.ExitsAtStart.FirstFault(pods); fault != nil {
		return nil, s.explain(ctx, fault)
	}
	return pods, nil
}

func (s *watches) explain(ctx context.Context, fault *health.Fault) *verdict.Verdict {
	return Logs{s.client, s.Namespace, s.Stable.Templates, s.Secrets}.Explain(ctx, fault)
}
