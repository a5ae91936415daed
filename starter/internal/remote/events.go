package remote

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/notify"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/spec"
)

// Filter chooses rollouts. An empty field matches all.
type Filter struct{ Namespace, Deployment, ID string }

// Ended has the rollouts whose verdict the cluster still has an Event of, from the latest on.
func Ended(ctx context.Context, client *kube.Client, filter Filter) (ended []spec.Status, _ error) {
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	selector := fields.Set{"source": ownership.Manager, "involvedObject.kind": "Deployment"}
	if filter.Deployment != "" {
		selector["involvedObject.name"] = filter.Deployment
	}
	events, err := client.CoreV1().Events(filter.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	var notices []spec.Notice
	for _, event := range events.Items {
		if notice, isNotice := notify.FromEvent(&event); isNotice && cmp.Or(filter.ID, notice.ID) == notice.ID {
			notices = append(notices, notice)
		}
	}
	slices.SortFunc(notices, func(a, b spec.Notice) int { return b.Time.Compare(a.Time) })
	for _, notice := range notices {
		// A rollout that was cleared from elsewhere says so when its worker returns, and the clean-up's own verdict says more.
		isFinalVerdict := func(other spec.Notice) bool {
			return other.ID == notice.ID && other.Occasion == spec.OnVerdict && other.Cause != spec.CauseLockLost
		}
		if notice.Occasion == spec.OnBake && !slices.ContainsFunc(notices, isFinalVerdict) {
			notice.Occasion, notice.Outcome, notice.Cause = spec.OnVerdict, spec.Running, ""
		}
		if notice.Occasion != spec.OnVerdict || notice.Cause == spec.CauseLockLost && slices.ContainsFunc(notices, isFinalVerdict) {
			continue
		}
		status := spec.Status{
			ID: notice.ID, Namespace: notice.Namespace, Deployment: notice.Deployment, Cluster: kube.Address(client.Config),
			Change: notice.Change, Outcome: notice.Outcome, Cause: notice.Cause, Reason: notify.ReasonIn(notice),
			Phase: spec.PhaseEnded, EndedAt: notice.Time, Warnings: []string{}, Steps: []spec.StepStatus{},
			Notes: []string{"It ran elsewhere, and this is what the Deployment's Events say"},
		}
		if status.Outcome == spec.Running { // a bake has no Lease
			status.Phase, status.EndedAt = spec.PhaseBaking, time.Time{}
		}
		isStart := func(other spec.Notice) bool { return other.ID == notice.ID && other.Occasion == spec.OnStart }
		if start := slices.IndexFunc(notices, isStart); start >= 0 {
			status.StartedAt = notices[start].Time
		}
		ended = append(ended, status)
	}
	return ended, nil
}

// WasCleared reports whether a rollout has had its verdict, and has no Lease any more. It is false if that cannot be seen.
func WasCleared(ctx context.Context, client *kube.Client, rollout Filter) bool {
	running, err := Find(ctx, client, rollout.Namespace, rollout.Deployment)
	if err != nil || running != nil && running.ID == rollout.ID {
		return false
	}
	ended, _ := Ended(ctx, client, rollout) // the right to list Events is optional
	return len(ended) > 0
}
