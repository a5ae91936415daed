package activities

import (
	"context"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
)

const (
	// longestMetricsLag is the most that Serin waits for an HPA to see traffic return.
	longestMetricsLag = 3 * time.Minute
	// hpaSync is a little over the controller's default period.
	hpaSync          = 17 * time.Second
	metricsPollEvery = 5 * time.Second
)

// RecordFloor notes in the Lease how to undo holding the HPA's minimum at so many pods.
// It returns nil if the minimum is that high already.
func (a *Activities) RecordFloor(ctx context.Context, held lock.Lock, name string, pods int32) (*lock.MinReplicasEdit, error) {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return nil, err
	}
	hpa, err := client.AutoscalingV2().HorizontalPodAutoscalers(held.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, failedTo("read HPA "+name, err)
	}
	edit := lock.MinReplicasEdit{HPA: name, UID: hpa.UID, Original: autoscale.Min(hpa), Held: min(pods, hpa.Spec.MaxReplicas)}
	if edit.Held <= edit.Original {
		return nil, nil
	}
	if edit.Owners, err = ownership.Of(hpa.ManagedFields, "spec", "minReplicas"); err != nil {
		return nil, err
	}
	return &edit, record(ctx, client, held, lock.MinReplicasKey, edit)
}

// RecordFloorAgain notes that the minimum is about to be raised further.
func (a *Activities) RecordFloorAgain(ctx context.Context, held lock.Lock, edit lock.MinReplicasEdit) error {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return err
	}
	return record(ctx, client, held, lock.MinReplicasKey, edit)
}

// HoldFloor raises the minimum of stable's HPA.
func (a *Activities) HoldFloor(ctx context.Context, held lock.Lock, edit lock.MinReplicasEdit) error {
	return failedTo("raise the minimum of HPA "+edit.HPA, a.moveFloor(ctx, held, edit, edit.Original, edit.Held))
}

// ReleaseFloor puts the minimum back.
func (a *Activities) ReleaseFloor(ctx context.Context, held lock.Lock, edit lock.MinReplicasEdit) error {
	return failedTo("restore the minimum of HPA "+edit.HPA, a.moveFloor(ctx, held, edit, edit.Held, edit.Original))
}

// HandBackFloor returns the minimum to whoever managed it.
func (a *Activities) HandBackFloor(ctx context.Context, target canary.Target, edit lock.MinReplicasEdit) error {
	client, err := a.Connections.Client(target.Connection)
	if err == nil {
		err = handBack(ctx, client.AutoscalingV2().HorizontalPodAutoscalers(target.Namespace), edit.HPA, edit.UID, edit.Owners)
	}
	return failedTo("hand back the fields of HPA "+edit.HPA, err)
}

// moveFloor leaves alone a minimum that someone else has set meanwhile.
func (a *Activities) moveFloor(ctx context.Context, held lock.Lock, edit lock.MinReplicasEdit, from, to int32) error {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return err
	}
	hpas := client.AutoscalingV2().HorizontalPodAutoscalers(held.Namespace)
	err = kube.OnFreshRead(func() error {
		hpa, err := hpas.Get(ctx, edit.HPA, metav1.GetOptions{})
		if err != nil || hpa.UID != edit.UID || autoscale.Min(hpa) != from && (edit.Previous == 0 || autoscale.Min(hpa) != edit.Previous) {
			return err
		}
		if err := checkLock(ctx, client, held); err != nil {
			return err
		}
		_, err = kube.Patch(ctx, hpas, hpa.Name, kube.Unchanged(hpa), kube.Set(to, "spec", "minReplicas"))
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// AwaitHPASync waits until stable's HPA has seen the load that came back. An HPA scales down to the highest
// recommendation in its window, so after a long rollout it would act on what it saw while the canary helped.
func (a *Activities) AwaitHPASync(ctx context.Context, subject Subject, trafficLeft, trafficReturned time.Time) error {
	client, err := a.Connections.Client(subject.Connection)
	if err != nil {
		return err
	}
	hpa, err := client.AutoscalingV2().HorizontalPodAutoscalers(subject.Namespace).Get(ctx, subject.Stable.HPA, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return failedTo("read HPA "+subject.Stable.HPA, err)
	}
	deadline := trafficReturned.Add(longestMetricsLag)
	if stillRemembersFullLoad := trafficLeft.Add(autoscale.Window(hpa, false)).After(deadline); stillRemembersFullLoad {
		return nil
	}
	onlyResources := !slices.ContainsFunc(hpa.Spec.Metrics, func(m autoscalingv2.MetricSpec) bool { return m.Resource == nil && m.ContainerResource == nil })
	for time.Now().Before(deadline) {
		if onlyResources && measuredSince(ctx, client, subject, trafficReturned) {
			return sleep(ctx, min(hpaSync, time.Until(deadline)))
		}
		if err := sleep(ctx, min(metricsPollEvery, time.Until(deadline))); err != nil {
			return err
		}
	}
	return nil
}

// measuredSince reports whether all of stable's usage was measured after the moment.
// It is false if that cannot be read, which only makes the wait run to its deadline.
func measuredSince(ctx context.Context, client *kube.Client, subject Subject, moment time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, metricsPollEvery)
	defer cancel()
	usage, err := client.Usage(ctx, subject.Namespace, withoutCanaries(subject.Stable.Selector))
	return err == nil && len(usage) > 0 && !slices.ContainsFunc(usage, func(pod metricsv1beta1.PodMetrics) bool {
		return pod.Timestamp.Add(-pod.Window.Duration).Before(moment)
	})
}
