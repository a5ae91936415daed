package activities

import (
	"context"

	"go.temporal.io/sdk/activity"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/diff"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/survey"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// DoomedHPA is one that is to be deleted.
type DoomedHPA struct {
	spec.Adjusted
	UID     types.UID `json:"uid"`
	Warning string    `json:"warning,omitempty"`
}

// FindHPAs tries each deletion as a dry run. A selector leaves out the HPAs of canaries.
func (a *Activities) FindHPAs(ctx context.Context, connection string, request protocol.DeleteHPARequest) (doomed []DoomedHPA, _ error) {
	client, err := a.Connections.Client(connection)
	if err != nil {
		return nil, err
	}
	query := survey.Query{Namespace: request.Namespace, Names: request.Names, IgnoreNotFound: request.IgnoreNotFound}
	if request.Selector != "" {
		query.Selector = withoutCanaries(request.Selector)
	}
	found, err := query.Run(ctx, client)
	switch {
	case err != nil:
		return nil, client.Refusal("", err)
	case len(found.Chosen) == 0 && !request.IgnoreNotFound:
		return nil, verdict.New(spec.Refused, spec.CauseNotFound, "no HPA in namespace %s matches %s: check the selector, or give --ignore-not-found", request.Namespace, request.Selector)
	case len(found.Chosen) > spec.MaxTargets:
		return nil, verdict.New(spec.Refused, spec.CauseInvalid, "%d HPAs match: delete at most %d at once", len(found.Chosen), spec.MaxTargets)
	}
	for _, hpa := range found.Chosen {
		next := DoomedHPA{Adjusted: spec.Adjusted{Object: hpaObject(hpa)}, UID: hpa.UID}
		if writer := ownership.OtherWriter(hpa); writer != "" {
			next.Warning = writer + " manages HPA " + hpa.Name + ", and may create it again"
		}
		if err = refuseCanary("HPA "+hpa.Name, hpa); err == nil {
			err = client.AutoscalingV2().HorizontalPodAutoscalers(hpa.Namespace).Delete(ctx, hpa.Name, metav1.DeleteOptions{DryRun: dryRun.DryRun})
		}
		if err != nil {
			return nil, client.Refusal("", err)
		}
		if next.Diff, err = diff.Between(settingsOf(hpa), nil); err != nil {
			return nil, err
		}
		doomed = append(doomed, next)
	}
	return doomed, nil
}

// RemoveHPA reports whether it was still there to delete.
func (a *Activities) RemoveHPA(ctx context.Context, connection string, hpa spec.Object, uid types.UID) (deleted bool, _ error) {
	client, err := a.Connections.Client(connection)
	if err != nil {
		return false, err
	}
	err = client.AutoscalingV2().HorizontalPodAutoscalers(hpa.Namespace).Delete(ctx, hpa.Name, *metav1.NewPreconditionDeleteOptions(string(uid)))
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		replyWasLost := activity.GetInfo(ctx).Attempt > 1
		return replyWasLost, nil
	}
	return err == nil, failedTo("delete "+hpa.String(), err)
}
