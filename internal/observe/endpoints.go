package observe

import (
	"context"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const listingPatience = 15 * time.Second

// AwaitEndpoints waits until the canary's Services list that many ready pods. A busy controller lists them late, and a gateway
// answers 503 until it has. Without the right to list EndpointSlices, it does not wait.
func AwaitEndpoints(
	ctx context.Context, client *kube.Client, target canary.Target, services []string, pods int32, deadline time.Time,
) error {
	watches := client.NewWatchSet(target.Namespace)
	defer watches.Close()
	var caches []kube.Cache[*discoveryv1.EndpointSlice]
	for _, service := range services {
		caches = append(caches, watches.Endpoints(service))
	}
	began := time.Now()
	err := await.UntilDeadline(ctx, watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		if now.Sub(began) > listingPatience { // the canary may have been shrunk since
			pods = 1
		}
		isShort := func(cache kube.Cache[*discoveryv1.EndpointSlice]) bool { return countListed(cache.All()) < int(pods) }
		short := slices.IndexFunc(caches, isShort)
		if short >= 0 && now.After(deadline) {
			return false, now, verdict.New(spec.Inconclusive, spec.CauseRouteRejected,
				"Service %s does not list the canary's %s: see whether the EndpointSlice controller runs",
				services[short], words.Count(pods, "ready pod"))
		}
		return short < 0, deadline, nil
	})
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// countListed counts a pod once, however many address families it has.
func countListed(all []*discoveryv1.EndpointSlice) int {
	ready := map[string]bool{}
	for _, slice := range all {
		for _, endpoint := range slice.Endpoints {
			if endpoint.TargetRef != nil && ptr.Deref(endpoint.Conditions.Ready, true) {
				ready[endpoint.TargetRef.Name] = true
			}
		}
	}
	return len(ready)
}
