package observe

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// refusalPatience gives a gateway time to see a new Service. It applies only while the canary has no weight.
const refusalPatience = 10 * time.Second

// ShiftedRoutes is the routes as Serin last wrote them.
type ShiftedRoutes struct {
	Edits []lock.RouteEdit `json:"edits"`
	// Generations has one for each edit.
	Generations []int64     `json:"generations"`
	Split       route.Split `json:"split"`
	// Restored is set once the canary has been taken out.
	Restored bool `json:"restored,omitempty"`
}

// followedRoute is one route of a ShiftedRoutes. If that is the rollout's own Ingress, it has the user's too.
type followedRoute struct {
	lock.RouteEdit
	generation      int64
	target          canary.Target
	cache, original kube.Cache[*unstructured.Unstructured]
}

func followRoutes(s *watches, shifted ShiftedRoutes) (followed []followedRoute) {
	for i, edit := range shifted.Edits {
		cache := s.set.Custom(edit.Resource(), edit.Namespace, edit.Name)
		followed = append(followed, followedRoute{RouteEdit: edit, generation: shifted.Generations[i], target: s.Target, cache: cache})
	}
	return followed
}

// get is nil for a route that is gone or replaced.
func (f followedRoute) get() (*route.Route, error) {
	object := f.cache.One()
	if object == nil || !f.IsOf(object, f.target) {
		return nil, nil
	}
	return kube.Decode[*route.Route](object, nil)
}

// confirmed asks the API server if the cache does not show the split. A change of annotations has no generation to wait for.
func (f followedRoute) confirmed(ctx context.Context, client *kube.Client, split route.Split) (*route.Route, error) {
	r, err := f.get()
	if err != nil || r != nil && r.InForce(f.Backends, split) {
		return r, err
	}
	r, err = Routes(client, f.Ref).Get(ctx, f.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !f.IsOf(r, f.target) {
		return nil, f.Gone()
	}
	return r, kube.FailedTo("read "+f.String(), err)
}

// lostOriginal reports whether the user's Ingress no longer has the paths that the rollout's has copied.
func (f followedRoute) lostOriginal(copied *route.Route) bool {
	if !f.IsOwn() {
		return false
	}
	object := f.original.One()
	if object == nil {
		return true
	}
	original, err := kube.Decode[*route.Route](object, nil)
	return err != nil || !copied.StillCopies(original, f.Backends)
}

// RouteRejection is why a route is not in force. Refused is set if a gateway has rejected it, and has not just stayed silent.
type RouteRejection struct {
	Why     string `json:"why,omitempty"`
	Refused bool   `json:"refused,omitempty"`
}

// AwaitRoutes waits until every parent has accepted the routes. If one has not by the deadline, or refuses, it returns why.
func AwaitRoutes(
	ctx context.Context, client *kube.Client, rollout RolloutRef, shifted ShiftedRoutes, deadline time.Time,
) (rejection RouteRejection, _ error) {
	s := startWatches(client, rollout)
	defer s.set.Close()
	followed := followRoutes(s, shifted)
	var refusedSince time.Time
	settles := time.Now().Add(route.SettlesIn)
	err := await.UntilDeadline(ctx, s.set, &refusedSince, deadline, func(now time.Time) (bool, time.Time, error) {
		rejection = RouteRejection{}
		for _, edit := range followed {
			r, err := edit.get()
			if err != nil {
				return false, now, err
			}
			if r == nil || edit.generation == 0 {
				continue
			}
			status := r.Status(edit.generation)
			why, refused := status.Problem, status.Rejected
			if shifted.Restored { // the route is as the user had it, so it only matters that every gateway has seen that
				why, refused = status.Unseen, false
			}
			if why == "" && status.Unconfirmed && now.Before(settles) {
				return false, settles, nil
			}
			if why != "" && !rejection.Refused {
				rejection = RouteRejection{fmt.Sprintf("%s is not in force, as %s", edit.Ref, words.Line(why, kube.LongestMessage)), refused}
			}
		}
		refusedFor := await.Since(&refusedSince, rejection.Refused, now)
		refusalStands := rejection.Refused && shifted.Split.Serves() || refusedFor > refusalPatience
		return rejection.Why == "" || now.After(deadline) || refusalStands, deadline, nil
	})
	return rejection, err
}

// RouteTrouble is a fault in the routing that the workflow can correct.
type RouteTrouble struct {
	// Writer is the field manager that has reset the weights of Route.
	Writer string    `json:"writer,omitempty"`
	Route  route.Ref `json:"route,omitzero"`
	// Starved is set when the canary has lost over half of the pods that its weight was given for.
	Starved bool `json:"starved,omitempty"`
	// Rerouted is set when Route is the user's Ingress, and no longer sends to stable wherever the rollout's own sends to the canary.
	Rerouted bool `json:"rerouted,omitempty"`
}

// WatchRoutes returns when the routes no longer send what they should, or send it to too few pods.
func WatchRoutes(
	ctx context.Context, client *kube.Client, rollout RolloutRef, shifted ShiftedRoutes, pods int32,
) (trouble RouteTrouble, _ error) {
	s := startWatches(client, rollout)
	defer s.set.Close()
	followed := followRoutes(s, shifted)
	for i, edit := range followed {
		if edit.IsOwn() {
			followed[i].original = s.set.Custom(edit.Resource(), edit.Namespace, edit.Original)
		}
	}
	err := await.Until(ctx, s.set, &struct{}{}, func(now time.Time) (bool, time.Time, error) {
		for _, edit := range followed {
			r, err := edit.confirmed(ctx, client, shifted.Split)
			if err != nil {
				return false, now, err
			}
			if edit.lostOriginal(r) {
				trouble = RouteTrouble{Route: route.Ref{Kind: edit.Kind, Namespace: edit.Namespace, Name: edit.Original}, Rerouted: true}
				return true, now, nil
			}
			if !r.InForce(edit.Backends, shifted.Split) {
				trouble = RouteTrouble{Writer: ownership.LatestOther(r.GetManagedFields(), edit.Field()...), Route: edit.Ref}
				return true, now, nil
			}
			// Some gateways reject a route whose Service has no ready pod, and that is reported as the canary's fault.
			if status := r.Status(r.GetGeneration()); status.Rejected && s.canaryReady(1) {
				return false, now, verdict.New(spec.Inconclusive, spec.CauseRouteRejected,
					"%s is no longer in force, as %s", edit.Ref, words.Line(status.Problem, kube.LongestMessage))
			}
		}
		if deployment := s.ourCanary(); deployment != nil && shifted.Split.Serves() {
			trouble.Starved = 2*health.CountServing(s.canaryPods.All()) < min(pods, health.Desired(deployment))
		}
		return trouble.Starved, time.Time{}, nil
	})
	return trouble, err
}

// Routes is the API of the routes of that kind and namespace.
func Routes(client *kube.Client, ref route.Ref) kube.Custom[*route.Route] {
	return kube.CustomObjects[*route.Route](client, ref.Resource(), ref.Namespace)
}
