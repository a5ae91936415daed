package editing

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/owned"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// RecordRoutes notes in the Lease how to undo the edits to the routes.
func RecordRoutes(ctx context.Context, client *kube.Client, held lock.Lock, routed []canary.Routed) (edits []lock.RouteEdit, _ error) {
	for _, planned := range routed {
		if planned.IsOwn() { // there is nothing to restore, and it may not exist yet
			edits = append(edits, lock.RouteEdit{Routed: planned})
			continue
		}
		r, err := observe.Routes(client, planned.Ref).Get(ctx, planned.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, planned.Gone()
		}
		if err != nil {
			return nil, kube.FailedTo("read "+planned.String(), err)
		}
		owners, err := ownership.Of(r.GetManagedFields(), planned.Field()...)
		if err != nil {
			return nil, err
		}
		edits = append(edits, lock.RouteEdit{Routed: planned, UID: r.GetUID(), Rules: r.Current(), Owners: owners})
	}
	return edits, lock.RecordEdit(ctx, client, held, lock.RoutesKey, edits)
}

// ShiftRoute gives the canary its part of the route's traffic, and returns the generation that says so.
func ShiftRoute(
	ctx context.Context, client *kube.Client, held lock.Lock, edit lock.RouteEdit, split route.Split,
) (generation int64, _ error) {
	generation, err := editRules(ctx, client, edit.Ref, func(r *route.Route) (json.RawMessage, error) {
		rules, sendsToStable := r.Shift(edit.Backends, split, edit.Rules)
		if !edit.IsOf(r, held.Target) {
			return nil, edit.Gone()
		}
		if !sendsToStable {
			return nil, verdict.New(spec.Aborted, spec.CauseRouteChanged,
				"someone made %s stop sending to %s, and that change stands", edit.Ref, held.Deployment)
		}
		return rules, nil
	})
	if apierrors.IsNotFound(err) {
		return 0, edit.Gone()
	}
	return generation, kube.FailedTo("change "+edit.String(), err)
}

// TakeWeightOff leaves the canary in the route with no share, if it is there at all.
func TakeWeightOff(ctx context.Context, client *kube.Client, edit lock.RouteEdit) error {
	_, err := editRules(ctx, client, edit.Ref, func(r *route.Route) (json.RawMessage, error) {
		if !r.Plan(edit.Backends).HasCanary {
			return r.Current(), nil
		}
		rules, _ := r.Apply(edit.Backends, route.Split{})
		return rules, nil
	})
	return kube.FailedTo("take the canary's weight off "+edit.String(), err)
}

// RestoreRoute takes the canary out of the route, and returns the generation that says so, or 0 if there is nothing to wait for.
// It does so even if the Lease is gone, since the canary's Service is deleted with it.
// It leaves the route to a clean-up that has taken over.
func RestoreRoute(ctx context.Context, client *kube.Client, held lock.Lock, edit lock.RouteEdit) (generation int64, _ error) {
	if lock.TakenOver(ctx, client, held) {
		return 0, nil
	}
	if edit.IsOwn() { // a delete gets through while nginx's webhook is down, and frees the clients that a cookie ties to the canary
		return 0, owned.DeleteObject(ctx, client, held.Target, canary.ObjectRef{Kind: edit.Kind, Name: edit.Name})
	}
	generation, err := editRules(ctx, client, edit.Ref, func(r *route.Route) (json.RawMessage, error) {
		return r.Restore(edit.Backends, edit.Rules), nil
	})
	if apierrors.IsNotFound(err) {
		return 0, nil
	}
	return generation, kube.FailedTo("restore "+edit.String(), err)
}

func editRules(
	ctx context.Context, client *kube.Client, ref route.Ref, change func(*route.Route) (json.RawMessage, error),
) (generation int64, _ error) {
	objects := observe.Routes(client, ref)
	err := kube.OnFreshRead(func() error {
		r, err := objects.Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		rules, err := change(r)
		if err == nil && !route.SameJSON(rules, r.Current()) {
			r, err = kube.PatchTo(ctx, objects, r, r.Document(r.Current()), r.Document(rules))
		}
		if err == nil {
			generation = r.GetGeneration()
		}
		return err
	})
	return generation, err
}

// HandBackRoute returns the rules to whoever managed them.
func HandBackRoute(ctx context.Context, client *kube.Client, edit lock.RouteEdit) error {
	err := handBack(ctx, observe.Routes(client, edit.Ref), edit.Name, edit.UID, edit.Owners)
	return kube.FailedTo("hand back the fields of "+edit.String(), err)
}
