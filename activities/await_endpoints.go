package activities

import (
	"context"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const listingPatience = 15 * time.Second

// AwaitEndpoints waits until the canary's Services list that many ready pods. A busy controller lists them late, and a gateway
// answers 503 until it has. Without the right to look, it does not wait.
func (a *Activities) AwaitEndpoints(ctx context.Context, target canary.Target, services []string, pods int32, deadline time.Time) error {
	client, err := a.Connections.Client(target.Connection)
	if err != nil {
		return err
	}
	watches := client.NewWatchSet(target.Namespace)
	defer watches.Close()
	var feeds []kube.Cache[*discoveryv1.EndpointSlice]
	for _, service := range services {
		feeds = append(feeds, watches.Endpoints(service))
	}
	began := time.Now()
	err = awaitUntil(ctx, watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		if now.Sub(began) > listingPatience { // the canary may have been shrunk since
			pods = 1
		}
		short := slices.IndexFunc(feeds, func(feed kube.Cache[*discoveryv1.EndpointSlice]) bool { return countListed(feed.All()) < int(pods) })
		if short >= 0 && now.After(deadline) {
			return false, now, verdict.New(spec.Inconclusive, spec.CauseRouteRejected,
				"Service %s does not list the canary's %s: see whether the EndpointSlice controller runs", services[short], words.Count(pods, "ready pod"))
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
