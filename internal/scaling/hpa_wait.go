package scaling

import (
	"context"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/survey"
	"github.com/serin-rollouts/serin/spec"
)

// RangeResult is how a wait for an HPA's range ended.
type RangeResult struct {
	Within bool            `json:"within"`
	State  string          `json:"state"`
	HPA    json.RawMessage `json:"hpa"`
}

// AwaitRange waits until the ready pods of the HPA's target are within its range, or the deadline.
func AwaitRange(ctx context.Context, client *kube.Client, hpa spec.Object, deadline time.Time) (ranged RangeResult, _ error) {
	followed, err := survey.FollowRange(ctx, client, hpa.Namespace, hpa.Name)
	if err != nil {
		return ranged, kube.FailedTo("read "+hpa.String(), err)
	}
	defer followed.WatchSet.Close()
	err = await.Until(ctx, followed.WatchSet, &struct{}{}, func(now time.Time) (_ bool, _ time.Time, err error) {
		ranged.Within, err = followed.Within(ctx)
		return ranged.Within || now.After(deadline), deadline, err
	})
	if err != nil {
		return ranged, err
	}
	latest, err := client.AutoscalingV2().HorizontalPodAutoscalers(hpa.Namespace).Get(ctx, hpa.Name, metav1.GetOptions{})
	if err != nil {
		return ranged, kube.FailedTo("read "+hpa.String(), err)
	}
	ranged.State, latest.APIVersion, latest.Kind = followed.State, hpa.APIVersion, hpa.Kind
	ranged.HPA, err = presentable(latest)
	return ranged, err
}
