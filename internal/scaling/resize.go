// Package scaling changes the size of workloads, and creates, updates and deletes their HPAs.
package scaling

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"go.temporal.io/sdk/activity"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/serin-rollouts/serin/internal/diff"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// Move is one change of size, with its preconditions.
type Move struct {
	// From is the size that was last seen.
	From int32 `json:"from"`
	To   int32 `json:"to"`
	// Expect has the sizes that it may have. Empty allows any.
	Expect          []int32 `json:"expect,omitempty"`
	ResourceVersion string  `json:"resourceVersion,omitempty"`
}

// FirstMove has the request's preconditions.
func FirstMove(request protocol.ScaleRequest, from, to int32) Move {
	move := Move{From: from, To: to, ResourceVersion: request.ResourceVersion}
	if request.CurrentReplicas != nil {
		move.Expect = []int32{*request.CurrentReplicas}
	}
	return move
}

func (m Move) mismatch(target kube.Workload) string {
	switch {
	case m.ResourceVersion != "" && m.ResourceVersion != target.ResourceVersion:
		return fmt.Sprintf("its resource version is %s, and not %s", target.ResourceVersion, m.ResourceVersion)
	case len(m.Expect) > 0 && !slices.Contains(m.Expect, target.Desired):
		return fmt.Sprintf("its size is %d, and not %d", target.Desired, m.Expect[0])
	default:
		return ""
	}
}

// Moved is the size that a move found. With a Mismatch it wrote nothing.
type Moved struct {
	From     int32  `json:"from"`
	Mismatch string `json:"mismatch,omitempty"`
}

// Resize checks the preconditions and writes the size in one atomic step.
func Resize(ctx context.Context, client *kube.Client, r Target, move Move) (moved Moved, _ error) {
	err := kube.OnFreshRead(func() error {
		target, err := client.Workload(ctx, r.Ref)
		if apierrors.IsNotFound(err) || err == nil && target.UID != r.UID {
			return r.gone()
		}
		if err != nil {
			return err
		}
		replyWasLost := activity.GetInfo(ctx).Attempt > 1 && target.Desired == move.To && ownership.Wrote(ownership.ScalingManager, target)
		if replyWasLost {
			moved = Moved{From: move.From}
			return nil
		}
		moved = Moved{From: target.Desired, Mismatch: move.mismatch(target)}
		if moved.Mismatch != "" || target.Desired == move.To {
			return nil
		}
		return client.Resize(ctx, r.Ref, target.ResourceVersion, move.To, nil)
	})
	return moved, kube.FailedTo("scale "+r.String(), err)
}

func (r Target) gone() error {
	return verdict.New(spec.Aborted, spec.CauseTargetChanged, "someone deleted or replaced it")
}

// ShowWorkload returns the object for a result. A size, if one is given, is put in for a dry run.
func ShowWorkload(ctx context.Context, client *kube.Client, r Target, size *int32) (json.RawMessage, error) {
	object, err := client.Any(r.Kind, r.Namespace).Get(ctx, r.Name, metav1.GetOptions{})
	if err != nil {
		return nil, kube.FailedTo("read "+r.String(), err)
	}
	if _, there, _ := unstructured.NestedInt64(object.Object, "spec", r.Kind.SizeField()); there && size != nil {
		if err := unstructured.SetNestedField(object.Object, int64(*size), "spec", r.Kind.SizeField()); err != nil {
			return nil, err
		}
	}
	return presentable(object)
}

func presentable(object metav1.Object) (json.RawMessage, error) {
	annotations := object.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation) // it repeats the env values
	object.SetAnnotations(annotations)
	object.SetManagedFields(nil)
	return diff.WithoutEnvValues(object)
}

// ObjectOf names a workload in a result.
func ObjectOf(ref workload.Ref) spec.Object {
	return spec.Object{APIVersion: ref.Kind.APIVersion(), Kind: ref.Kind.Kind, Namespace: ref.Namespace, Name: ref.Name}
}
