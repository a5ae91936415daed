// Package routing reads the routes that send requests to a Deployment: those that are named, or all that it can find.
package routing

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/workload"
)

// Search is for one Deployment. Use it once.
type Search struct {
	Client    *kube.Client
	Namespace string
	// Backends has stable's Services, for a route in that namespace.
	Backends func(routeNamespace string) route.Backends
	// Mirror leaves out the kinds that cannot.
	Mirror bool

	found route.Found
	// leads says for each route that has been looked at whether it, or one that it delegates to, sends to stable.
	leads map[route.Ref]bool
}

func (s *Search) routes(ref route.Ref) kube.Custom[*route.Route] {
	return kube.CustomObjects[*route.Route](s.Client, ref.Resource(), ref.Namespace)
}

// kinds are those of Gateway API, or all the others.
func kinds(ofGatewayAPI bool) []route.Kind {
	return slices.DeleteFunc(slices.Clone(route.Kinds), func(kind route.Kind) bool { return kind.OfGatewayAPI() != ofGatewayAPI })
}

// All finds the namespace's routes of Gateway API that send to stable. If there are none, it finds those of all other routers.
func (s *Search) All(ctx context.Context) (route.Found, error) {
	s.found.Searched = true
	var forbidden []route.Kind
	for _, ofGatewayAPI := range []bool{true, false} {
		wanted := slices.DeleteFunc(kinds(ofGatewayAPI), func(kind route.Kind) bool { return s.Mirror && !kind.Mirrors })
		all, unread, err := s.list(ctx, wanted)
		if err != nil {
			return s.found, err
		}
		forbidden = append(forbidden, unread...)
		for _, r := range all {
			if _, err := s.follow(ctx, r); err != nil {
				return s.found, err
			}
		}
		if len(s.found.Routes) > 0 {
			break
		}
	}
	if err := s.noteForbidden(forbidden); err != nil {
		return s.found, err
	}
	if err := s.readIngresses(ctx); err != nil {
		return s.found, err
	}
	s.found.Routes = slices.DeleteFunc(s.found.Routes, func(r *route.Route) bool {
		weightless := !s.found.Ingresses.HasWeights(r)
		if weightless {
			s.found.Weightless = append(s.found.Weightless, r)
		}
		return weightless
	})
	return s.found, nil
}

func (s *Search) list(ctx context.Context, wanted []route.Kind) (all []*route.Route, forbidden []route.Kind, _ error) {
	lists, denied := make([][]*route.Route, len(wanted)), make([]bool, len(wanted))
	var group errgroup.Group
	for i, kind := range wanted {
		group.Go(func() (err error) {
			lists[i], err = s.routes(route.Ref{Kind: kind.Name, Namespace: s.Namespace}).List(ctx)
			denied[i] = apierrors.IsForbidden(err)
			if denied[i] {
				return nil
			}
			return kube.FailedTo("list "+kind.Resource.Resource, err)
		})
	}
	err := group.Wait()
	for i, kind := range wanted {
		if denied[i] {
			forbidden = append(forbidden, kind)
		}
	}
	return slices.Concat(lists...), forbidden, err
}

// noteForbidden asks which kinds there are, as RBAC also forbids one that the cluster does not have.
func (s *Search) noteForbidden(forbidden []route.Kind) error {
	if len(forbidden) == 0 {
		return nil
	}
	served, err := s.Client.Kinds()
	for _, kind := range forbidden {
		if slices.ContainsFunc(served, func(other workload.Kind) bool { return other.Group == kind.Resource.Group && other.Kind == kind.Name }) {
			s.found.Unread = append(s.found.Unread, kind.Resource.GroupResource().String())
		}
	}
	return err
}

// follow keeps the route if it sends to stable, and does the same for those that it delegates to. It reports whether any does.
func (s *Search) follow(ctx context.Context, r *route.Route) (bool, error) {
	if leads, seen := s.leads[r.Ref()]; seen {
		return leads, nil
	}
	if s.leads == nil {
		s.leads = map[route.Ref]bool{}
	}
	backends := s.Backends(r.GetNamespace())
	backends.Mirror = s.Mirror
	found := r.Plan(backends)
	leads := len(found.Services) > 0
	s.leads[r.Ref()] = leads // TraefikServices may name each other
	if leads {
		s.found.Routes = append(s.found.Routes, r)
	}
	if len(found.Delegates) > 0 {
		s.found.Delegating = append(s.found.Delegating, r)
	}
	for _, ref := range found.Delegates {
		delegate, err := s.routes(ref).Get(ctx, ref.Name, metav1.GetOptions{})
		if apierrors.IsForbidden(err) && !slices.Contains(s.found.Unread, ref.String()) {
			s.found.Unread = append(s.found.Unread, ref.String())
		}
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return false, kube.FailedTo("read "+ref.String(), err)
		}
		further, err := s.follow(ctx, delegate)
		if err != nil {
			return false, err
		}
		leads = leads || further
	}
	s.leads[r.Ref()] = leads
	return leads, nil
}

// readIngresses does nothing unless one is among the routes.
func (s *Search) readIngresses(ctx context.Context) (err error) {
	if !slices.ContainsFunc(s.found.Routes, func(r *route.Route) bool { return r.Ref().Kind == route.Ingress }) {
		return nil
	}
	ingresses := &s.found.Ingresses
	ingresses.All, err = s.routes(route.Ref{Kind: route.Ingress, Namespace: s.Namespace}).List(ctx)
	if err != nil {
		return kube.FailedTo("list Ingresses", err)
	}
	classes, err := s.Client.NetworkingV1().IngressClasses().List(ctx, metav1.ListOptions{})
	ingresses.Classes, ingresses.ClassesHidden = classes.Items, apierrors.IsForbidden(err)
	if ingresses.ClassesHidden {
		return nil
	}
	return kube.FailedTo("list IngressClasses", err)
}
