package checks

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/metrics"
)

// Only podsRead pods of each side are read, to bound the load on the API server.
const podsRead = 10

// View is the cluster at one moment. Canary has all of its pods, ready or not.
type View struct {
	Deployment     *appsv1.Deployment
	Canary, Stable []*corev1.Pod
}

// readyPods is the ready pods, oldest first, and how the requests are meant to be divided between them.
type readyPods struct {
	metrics.Pods
	split      judge.Split
	deployment *appsv1.Deployment
}

func (v View) readyPods(plan Plan, goal Goal) readyPods {
	keep := func(pods []*corev1.Pod) []*corev1.Pod {
		pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !health.Serving(pod) })
		slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return health.ReadySince(a).Compare(health.ReadySince(b)) })
		return pods
	}
	pods := metrics.Pods{Canary: keep(v.Canary), Stable: keep(v.Stable)}
	return readyPods{Pods: pods, split: splitOf(plan, goal, len(pods.Canary), len(pods.Stable)), deployment: v.Deployment}
}

func splitOf(plan Plan, goal Goal, canary, stable int) judge.Split {
	split := judge.Split{CanaryPods: canary, StablePods: stable}
	switch {
	case plan.Baking:
		split.Share = 1
	case goal.Promoting, stable == 0, !plan.ByPods && len(plan.Weights) == 0:
		return judge.Split{}
	case plan.ByPods:
		split.Share = float64(canary) / float64(canary+stable)
	case goal.Trickle.Requests > 0:
		split.Trickling = true
	case goal.Round >= 0: // else the route has no weight for the canary yet
		split.Share = float64(plan.Weights[goal.Step-1]) / 100
	}
	return split
}

// oldest keeps the pods that have been ready longest. They are warm, and stay the same from one reading to the next.
func (s readyPods) oldest(most int) metrics.Pods {
	return metrics.Pods{Canary: firstN(s.Canary, most), Stable: firstN(s.Stable, most)}
}
