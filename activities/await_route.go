package activities

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// refusalPatience lets a gateway catch up with a Service that has just been made, while no request depends on it.
const refusalPatience = 10 * time.Second

// Shifted is the routes as Serin last wrote them.
type Shifted struct {
	Edits []lock.RouteEdit `json:"edits"`
	// Generations has one for each edit.
	Generations []int64     `json:"generations"`
	Split       route.Split `json:"split"`
	// Restored is set once the canary has been taken out.
	Restored bool `json:"restored,omitempty"`
}

// routeFeeds follows the routes of a Shifted.
type routeFeeds struct {
	Shifted
	feeds []kube.Cache[*unstructured.Unstructured]
}

func followRoutes(watches *kube.WatchSet, shifted Shifted) routeFeeds {
	followed := routeFeeds{Shifted: shifted}
	for _, edit := range shifted.Edits {
		followed.feeds = append(followed.feeds, watches.Custom(edit.Resource(), edit.Namespace, edit.Name))
	}
	return followed
}

// get is nil for a route that is gone or replaced.
func (f routeFeeds) get(i int) (*route.Route, error) {
	object := f.feeds[i].One()
	if object == nil || object.GetUID() != f.Edits[i].UID {
		return nil, nil
	}
	return kube.Decode[*route.Route](object, nil)
}

// Objection is why a route is not in force. Refused is set if a gateway said so, and did not just stay silent.
type Objection struct {
	Why     string `json:"why,omitempty"`
	Refused bool   `json:"refused,omitempty"`
}

// AwaitRoutes waits until every parent has accepted the routes. If one has not by the deadline, or refuses, it returns why.
func (a *Activities) AwaitRoutes(ctx context.Context, subject Subject, shifted Shifted, deadline time.Time) (objection Objection, _ error) {
	s, err := a.follow(subject)
	if err != nil {
		return objection, err
	}
	defer s.watches.Close()
	followed := followRoutes(s.watches, shifted)
	var refusedSince time.Time
	settles := time.Now().Add(route.SettlesIn)
	err = awaitUntil(ctx, s.watches, &refusedSince, deadline, func(now time.Time) (bool, time.Time, error) {
		objection = Objection{}
		for i, edit := range shifted.Edits {
			r, err := followed.get(i)
			if err != nil {
				return false, now, err
			}
			if r == nil || shifted.Generations[i] == 0 {
				continue
			}
			why, refused := r.Objection(shifted.Generations[i])
			if shifted.Restored { // it only matters that every parent has seen that
				why, refused = r.Unseen(shifted.Generations[i]), false
			}
			if why == "" && r.Unconfirmed() && now.Before(settles) {
				return false, settles, nil
			}
			if why != "" && !objection.Refused {
				objection = Objection{fmt.Sprintf("%s is not in force, as %s", edit.Ref, words.Line(why, longestMessage)), refused}
			}
		}
		refusedFor := since(&refusedSince, objection.Refused, now)
		return objection.Why == "" || now.After(deadline) || objection.Refused && shifted.Split.Serves() || refusedFor > refusalPatience, deadline, nil
	})
	return objection, err
}

// RouteTrouble is what the workflow can put right.
type RouteTrouble struct {
	// Writer is the field manager that has reset the weights of Route.
	Writer string    `json:"writer,omitempty"`
	Route  route.Ref `json:"route,omitzero"`
	// Starved is set when the canary has lost over half of the pods that its weight was given for.
	Starved bool `json:"starved,omitempty"`
}

// WatchRoutes returns when the routes no longer send what they should, or send it to too few pods.
func (a *Activities) WatchRoutes(ctx context.Context, subject Subject, shifted Shifted, pods int32) (trouble RouteTrouble, _ error) {
	s, err := a.follow(subject)
	if err != nil {
		return trouble, err
	}
	defer s.watches.Close()
	followed := followRoutes(s.watches, shifted)
	err = await(ctx, s.watches, &struct{}{}, func(now time.Time) (bool, time.Time, error) {
		for i, edit := range shifted.Edits {
			r, err := followed.get(i)
			if err != nil || r == nil {
				return false, now, cmp.Or(err, routeGone(edit.Ref))
			}
			if r.Generation < shifted.Generations[i] {
				continue
			}
			if !edit.Backends.InForce(r.Spec.Rules, shifted.Split) {
				trouble = RouteTrouble{Writer: ownership.LatestOther(r.ManagedFields, "spec", "rules"), Route: edit.Ref}
				return true, now, nil
			}
			if why, refused := r.Objection(r.Generation); refused && s.canaryReady(1) { // some gateways say so of a Service without pods
				return false, now, verdict.New(spec.Inconclusive, spec.CauseRouteRejected, "%s is no longer in force, as %s", edit.Ref, words.Line(why, longestMessage))
			}
		}
		if deployment := s.ourCanary(); deployment != nil && shifted.Split.Serves() {
			trouble.Starved = 2*health.CountServing(s.canaryPods.All()) < min(pods, health.Desired(deployment))
		}
		return trouble.Starved, time.Time{}, nil
	})
	return trouble, err
}
