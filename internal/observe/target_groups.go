package observe

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// AwaitTargetGroups waits until AWS's controller has bound each of the Services as often as it is listed.
// Only a pod that is created afterwards gets the readiness gate that keeps it unready until the balancer has registered it.
func AwaitTargetGroups(ctx context.Context, client *kube.Client, target canary.Target, services []string, deadline time.Time) error {
	watches := client.NewWatchSet(target.Namespace)
	defer watches.Close()
	bindings := watches.Custom(route.TargetGroupBindings, target.Namespace, "")
	return await.UntilDeadline(ctx, watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		missing := slices.Clone(services)
		for _, binding := range bindings.All() {
			service, _, _ := unstructured.NestedString(binding.Object, "spec", "serviceRef", "name")
			if i := slices.Index(missing, service); i >= 0 && binding.GetDeletionTimestamp() == nil {
				missing = slices.Delete(missing, i, i+1)
			}
		}
		if len(missing) > 0 && now.After(deadline) {
			return false, now, verdict.New(spec.Inconclusive, spec.CauseRouteRejected,
				"AWS's controller has made no TargetGroupBinding for Service %s: see the Events of the Ingress", missing[0])
		}
		return len(missing) == 0, deadline, nil
	})
}
