package routing

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Named reads the routes that --route names, and those that they delegate to. The names must be valid.
func (s *Search) Named(ctx context.Context, names []string) (route.Found, error) {
	for _, name := range names {
		r, err := s.readNamed(ctx, name)
		if err != nil {
			return s.found, err
		}
		leads, err := s.follow(ctx, r)
		if err != nil {
			return s.found, err
		}
		if !leads { // the plan refuses it, and says why
			s.found.Routes = append(s.found.Routes, r)
		}
	}
	err := s.readIngresses(ctx)
	return s.found, err
}

// meanings lists what a name may mean, in groups. The first group that has a route decides.
func meanings(name, namespace string) (groups [][]route.Ref) {
	named, _ := route.ParseRef(name, namespace)
	asAny := func(ofGatewayAPI bool, namespace string) (refs []route.Ref) {
		for _, kind := range kinds(ofGatewayAPI) {
			refs = append(refs, route.Ref{Kind: kind.Name, Namespace: namespace, Name: named.Name})
		}
		return refs
	}
	var gatewayNamespace string
	kind, hasKind := route.KindNamed(named.Kind)
	switch parts := strings.Split(name, "/"); {
	case !hasKind:
		gatewayNamespace = named.Namespace
	case !kind.OfGatewayAPI() && len(parts) == 2 && parts[0] == strings.ToLower(parts[0]):
		gatewayNamespace = parts[0] // ingress/shop is also NAMESPACE/NAME
	default:
		return [][]route.Ref{{named}}
	}
	for _, ref := range asAny(true, gatewayNamespace) {
		groups = append(groups, []route.Ref{ref})
	}
	if hasKind {
		return append(groups, []route.Ref{named})
	}
	return append(groups, asAny(false, named.Namespace))
}

func (s *Search) readNamed(ctx context.Context, name string) (*route.Route, error) {
	named, _ := route.ParseRef(name, s.Namespace)
	var denial error
	for _, group := range meanings(name, s.Namespace) {
		var found []*route.Route
		for _, ref := range group {
			r, err := s.routes(ref).Get(ctx, ref.Name, metav1.GetOptions{})
			switch isMeant := ref == named || named.Kind == "" && ref.Kind == route.HTTP; {
			case err == nil:
				found = append(found, r)
			case apierrors.IsForbidden(err) && isMeant:
				denial = cmp.Or(denial, kube.FailedTo("read "+ref.String(), err))
			case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
				return nil, kube.FailedTo("read "+ref.String(), err)
			}
		}
		if len(found) > 0 {
			return s.onlyOne(name, found)
		}
	}
	if denial != nil {
		return nil, denial
	}
	return nil, verdict.New(spec.Refused, spec.CauseNotFound, "namespace %s has no %s %s: check --route, which takes [KIND/][NAMESPACE/]NAME",
		named.Namespace, cmp.Or(named.Kind, "route named"), named.Name)
}

// onlyOne lets an IngressRoute stand for the TraefikService of the same name that it sends to.
func (s *Search) onlyOne(name string, found []*route.Route) (*route.Route, error) {
	var flags []string
	delegates := found[0].Plan(s.Backends(found[0].GetNamespace())).Delegates
	for _, r := range found {
		if !slices.Contains(delegates, r.Ref()) || r == found[0] {
			flags = append(flags, r.Ref().Flag(s.Namespace))
		}
	}
	if len(flags) > 1 {
		return nil, verdict.New(spec.Refused, spec.CauseInvalid, "--route %s may mean %s: give one or each of those", name, words.List(flags))
	}
	return found[0], nil
}
