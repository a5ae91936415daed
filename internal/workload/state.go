package workload

import (
	"cmp"
	"encoding/json"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// Object is what workloads of all kinds have in common. A custom resource may have other shapes under these names.
type Object struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas    lenient[*int32]                  `json:"replicas"`
		Parallelism lenient[*int32]                  `json:"parallelism"`
		Selector    json.RawMessage                  `json:"selector"`
		Template    lenient[*corev1.PodTemplateSpec] `json:"template"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration lenient[*int64]             `json:"observedGeneration"`
		Replicas           lenient[int32]              `json:"replicas"`
		ReadyReplicas      lenient[*int32]             `json:"readyReplicas"`
		AvailableReplicas  lenient[int32]              `json:"availableReplicas"`
		Conditions         lenient[[]metav1.Condition] `json:"conditions"`
	} `json:"status"`
}

// lenient decodes to its zero value, and not to an error, if the JSON has another type.
type lenient[T any] struct{ Value T }

func (l *lenient[T]) UnmarshalJSON(data []byte) error {
	var value T
	if json.Unmarshal(data, &value) == nil {
		l.Value = value
	}
	return nil
}

// Size is a workload's counts. One that the API leaves out is zero.
type Size struct {
	Desired, Current, Ready int32
	// Selector is empty if a custom resource does not say which pods are its own.
	Selector string
	// Observed is set once its controller has seen the latest change.
	Observed bool
	// ByPods is set for a custom resource that does not say how many are ready, and does say which pods are its own.
	ByPods bool
}

// SizeOf needs the scale of a custom resource only. Such a one is ready by its own count if it has one, and else by that of its scale.
func SizeOf(kind Kind, object *Object, scale *autoscalingv1.Scale) Size {
	status := object.Status
	if kind.Custom() {
		return Size{
			Desired: scale.Spec.Replicas, Current: scale.Status.Replicas, Ready: ptr.Deref(status.ReadyReplicas.Value, scale.Status.Replicas),
			Selector: scale.Status.Selector, Observed: ptr.Deref(status.ObservedGeneration.Value, object.Generation) >= object.Generation,
			ByPods: status.ReadyReplicas.Value == nil && scale.Status.Selector != "",
		}
	}
	desired := object.Spec.Replicas.Value
	if kind == Job {
		desired = object.Spec.Parallelism.Value
	}
	return Size{
		Desired: ptr.Deref(desired, 1), Current: status.Replicas.Value, Ready: status.AvailableReplicas.Value,
		Selector: selectorOf(kind, object), Observed: ptr.Deref(status.ObservedGeneration.Value, 0) >= object.Generation,
	}
}

func selectorOf(kind Kind, object *Object) string {
	var selector metav1.LabelSelector
	var into any = &selector
	if kind == replicationController {
		into = &selector.MatchLabels
	}
	_ = json.Unmarshal(object.Spec.Selector, into) // the API server has checked it
	parsed, _ := metav1.LabelSelectorAsSelector(&selector)
	return cmp.Or(parsed, labels.Nothing()).String()
}

// Counting sets Ready to the number of serving pods, for a workload that does not report it.
func (s Size) Counting(serving int32) Size {
	if s.ByPods {
		s.Ready = serving
	}
	return s
}

// Reached reports whether it has exactly the pods that it should, all ready.
func (s Size) Reached() bool { return s.Observed && s.Current == s.Desired && s.Ready >= s.Desired }

func (s Size) String() string { return fmt.Sprintf("%d of %d ready", s.Ready, s.Desired) }

// CreationFailure is why its controller cannot make pods, if it says so.
func (o *Object) CreationFailure() string {
	for _, condition := range o.Status.Conditions.Value {
		if condition.Type == "ReplicaFailure" && condition.Status == metav1.ConditionTrue {
			return condition.Message
		}
	}
	return ""
}
