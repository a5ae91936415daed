package scaling

import (
	"context"

	"go.temporal.io/sdk/activity"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/diff"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/survey"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// HPAToDelete is one that is to be deleted.
type HPAToDelete struct {
	spec.Adjusted
	UID     types.UID `json:"uid"`
	Warning string    `json:"warning,omitempty"`
}

// FindHPAs tries each deletion as a dry run. A selector leaves out the HPAs of canaries.
func FindHPAs(ctx context.Context, client *kube.Client, request protocol.DeleteHPARequest) (toDelete []HPAToDelete, _ error) {
	query := survey.Query{Namespace: request.Namespace, Names: request.Names, IgnoreNotFound: request.IgnoreNotFound}
	if request.Selector != "" {
		query.Selector = canary.WithoutCanaries(request.Selector)
	}
	found, err := query.Run(ctx, client)
	switch {
	case err != nil:
		return nil, client.Refusal("", err)
	case len(found.Chosen) == 0 && !request.IgnoreNotFound:
		return nil, verdict.New(spec.Refused, spec.CauseNotFound,
			"no HPA in namespace %s matches %s: check the selector, or give --ignore-not-found", request.Namespace, request.Selector)
	case len(found.Chosen) > spec.MaxTargets:
		return nil, verdict.New(spec.Refused, spec.CauseInvalid, "%d HPAs match: delete at most %d at once", len(found.Chosen), spec.MaxTargets)
	}
	for _, hpa := range found.Chosen {
		next := HPAToDelete{Adjusted: spec.Adjusted{Object: hpaObject(hpa)}, UID: hpa.UID}
		if writer := ownership.OtherWriter(hpa); writer != "" {
			next.Warning = writer + " manages HPA " + hpa.Name + ", and may create it again"
		}
		err := refuseCanary("HPA "+hpa.Name, hpa)
		if err == nil {
			dryRun := metav1.DeleteOptions{DryRun: kube.DryRun.DryRun}
			err = client.AutoscalingV2().HorizontalPodAutoscalers(hpa.Namespace).Delete(ctx, hpa.Name, dryRun)
		}
		if err != nil {
			return nil, client.Refusal("", err)
		}
		next.Diff, err = diff.Between(settingsOf(hpa), nil)
		if err != nil {
			return nil, err
		}
		toDelete = append(toDelete, next)
	}
	return toDelete, nil
}

// RemoveHPA reports whether it was still there to delete.
func RemoveHPA(ctx context.Context, client *kube.Client, hpa spec.Object, uid types.UID) (deleted bool, _ error) {
	sameUID := *metav1.NewPreconditionDeleteOptions(string(uid))
	err := client.AutoscalingV2().HorizontalPodAutoscalers(hpa.Namespace).Delete(ctx, hpa.Name, sameUID)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		replyWasLost := activity.GetInfo(ctx).Attempt > 1
		return replyWasLost, nil
	}
	return err == nil, kube.FailedTo("delete "+hpa.String(), err)
}
