package canary

import (
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ScaledObject is the part of KEDA's object that says how far it shrinks an idle target.
type ScaledObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		MinReplicaCount  int32  `json:"minReplicaCount"`
		IdleReplicaCount *int32 `json:"idleReplicaCount"`
	} `json:"spec"`
}

// ScaledObjectOf names the ScaledObject that owns the HPA. It is empty if none does.
func ScaledObjectOf(hpa *autoscalingv2.HorizontalPodAutoscaler) string {
	if owner := metav1.GetControllerOf(hpa); owner != nil && owner.Kind == "ScaledObject" {
		return owner.Name
	}
	return ""
}

// checkScaleToZero reads the ScaledObject, because KEDA itself stops an idle target, while its HPA shows a minimum of 1 or more.
func checkScaleToZero(p *planner) {
	name, scaled := ScaledObjectOf(p.stableHPA), p.ScaledObject
	const stops = "ScaledObject %s lets KEDA stop stable once the route has taken its traffic: %s for the rollout, or use --traffic pods"
	switch {
	case name == "":
	case scaled == nil:
		risk := fmt.Sprintf("Serin could not read ScaledObject %s, which may let KEDA stop stable once its traffic has left", name)
		p.refuseUnlessForced(risk, "grant get on scaledobjects.keda.sh, use --traffic pods")
	case scaled.Spec.IdleReplicaCount != nil:
		p.refuse(stops, name, "remove its spec.idleReplicaCount")
	case scaled.Spec.MinReplicaCount == 0:
		p.refuse(stops, name, fmt.Sprintf("raise its spec.minReplicaCount to %d", p.plan.Stable.Replicas))
	}
}
