package canary

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/serin-rollouts/serin/internal/health"
)

// stopsAllPods reports whether an update may stop every old pod before a new one is ready.
func stopsAllPods(deployment *appsv1.Deployment) bool {
	strategy, replicas := deployment.Spec.Strategy, int(health.Desired(deployment))
	if strategy.RollingUpdate == nil {
		return strategy.Type == appsv1.RecreateDeploymentStrategyType
	}
	// The API server has checked both values.
	surge, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxSurge, replicas, true)
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, replicas, false)
	if surge == 0 && unavailable == 0 {
		unavailable = 1 // as the controller does, which could else never begin
	}
	return unavailable >= replicas
}

func checkStrategy(p *planner) {
	cause := "maxUnavailable lets Kubernetes stop"
	if p.Stable.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		cause = "Recreate stops"
		p.refuseUnlessForced(p.Stable.Name+" has the Recreate strategy, a sign that two versions must not run side by side",
			"use RollingUpdate")
	}
	if p.plan.Stable.Recreates && p.request.Traffic.Mode.Live() {
		p.note("%s all of stable at promotion, so the canary first grows to carry the full load", cause)
	}
}
