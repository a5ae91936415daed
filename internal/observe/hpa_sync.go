package observe

import (
	"context"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
)

const (
	// longestMetricsLag is the most that Serin waits for an HPA to see traffic return.
	longestMetricsLag = 3 * time.Minute
	// hpaSync is a little over the controller's default period.
	hpaSync          = 17 * time.Second
	metricsPollEvery = 5 * time.Second
)

// AwaitHPASync waits until stable's HPA has seen the load that came back. An HPA scales down to the highest
// recommendation in its window, so after a long rollout it would act on what it saw while the canary helped.
func AwaitHPASync(ctx context.Context, client *kube.Client, rollout RolloutRef, trafficLeft, trafficReturned time.Time) error {
	hpa, err := client.AutoscalingV2().HorizontalPodAutoscalers(rollout.Namespace).Get(ctx, rollout.Stable.HPA, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return kube.FailedTo("read HPA "+rollout.Stable.HPA, err)
	}
	deadline := trafficReturned.Add(longestMetricsLag)
	if stillRemembersFullLoad := trafficLeft.Add(autoscale.Window(hpa, false)).After(deadline); stillRemembersFullLoad {
		return nil
	}
	isOther := func(m autoscalingv2.MetricSpec) bool { return m.Resource == nil && m.ContainerResource == nil }
	onlyResources := !slices.ContainsFunc(hpa.Spec.Metrics, isOther)
	for time.Now().Before(deadline) {
		if onlyResources && measuredSince(ctx, client, rollout, trafficReturned) {
			return await.Sleep(ctx, min(hpaSync, time.Until(deadline)))
		}
		if err := await.Sleep(ctx, min(metricsPollEvery, time.Until(deadline))); err != nil {
			return err
		}
	}
	return nil
}

// measuredSince reports whether all of stable's usage was measured after the moment.
// It is false if that cannot be read, which only makes the wait run to its deadline.
func measuredSince(ctx context.Context, client *kube.Client, rollout RolloutRef, moment time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, metricsPollEvery)
	defer cancel()
	usage, err := client.Usage(ctx, rollout.Namespace, canary.WithoutCanaries(rollout.Stable.Selector))
	return err == nil && len(usage) > 0 && !slices.ContainsFunc(usage, func(pod metricsv1beta1.PodMetrics) bool {
		return pod.Timestamp.Add(-pod.Window.Duration).Before(moment)
	})
}
