package route

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/serin-rollouts/serin/spec"
)

// Surroundings are what the plan knows beside the route.
type Surroundings struct {
	// Headers are those of the rollout's steps.
	Headers  []spec.Header
	Services []corev1.Service
	// Pod is one of stable's, if it has any, and Replicas is how many it wants.
	Pod      *corev1.Pod
	Replicas int32
	// Recreates is set if a promotion may stop all of stable's pods at once.
	Recreates bool
	Ingresses Ingresses
	// Delegating are the routes that hand requests on to others.
	Delegating []*Route
}

func (s Surroundings) service(name string) corev1.Service {
	if i := slices.IndexFunc(s.Services, func(service corev1.Service) bool { return service.Name == name }); i >= 0 {
		return s.Services[i]
	}
	return corev1.Service{}
}

// Preparation is how a rollout will drive a route, or why it must not.
type Preparation struct {
	Backends Backends
	Handling
	// Copy is an Ingress to create and edit, in place of the user's. It has no name yet.
	Copy *networkingv1.Ingress

	Notes, Warnings, Problems []string
	// Risks are problems that --force accepts.
	Risks []Risk
}

// Risk is what may go wrong, and how to avoid it.
type Risk struct{ What, Fix string }

// Handling is what the workflow must do differently for a router. It is stored in histories and Leases.
type Handling struct {
	// Settles is how long a router that acknowledges nothing gets to apply a change.
	Settles spec.Duration `json:"settles,omitempty"`
	// Original names the user's Ingress, if the route is Serin's own copy of that.
	Original string `json:"original,omitempty"`
	// TargetGroups has a Service of the canary for each target group that an AWS load balancer must make before the canary's pods exist.
	TargetGroups []string `json:"targetGroups,omitempty"`
}

// IsOwn reports whether the route is one of the rollout's objects.
func (h Handling) IsOwn() bool { return h.Original != "" }

// HasTargetGroups reports whether the canary joins the route before it has pods, and loses its weight before it leaves.
func (h Handling) HasTargetGroups() bool { return len(h.TargetGroups) > 0 }

func settlingIn(to Backends, settles time.Duration) Preparation {
	return Preparation{Backends: to, Handling: Handling{Settles: spec.Duration(settles)}}
}

func (p *Preparation) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Preparation) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (p *Preparation) refuse(format string, args ...any) {
	p.Problems = append(p.Problems, fmt.Sprintf(format, args...))
}

func (p *Preparation) risk(what, fix string) { p.Risks = append(p.Risks, Risk{what, fix}) }

// needStablePods is for a router that fails every request while stable's Service has no endpoints, whatever the weights are.
func (p *Preparation) needStablePods(ref Ref, around Surroundings) {
	if around.Recreates {
		p.risk(fmt.Sprintf("the promotion may stop all of stable's pods, and %s then fails every request, the canary's too", ref),
			"give the Deployment a RollingUpdate that keeps a pod, use --traffic pods")
	}
}

// unreported is part of a Router whose controller writes no status.
type unreported struct{}

func (unreported) Status(int64) Status { return Status{} }

// Found is what a search for routes has read.
type Found struct {
	// Routes are to be edited, and Delegating hand requests on to others.
	Routes, Delegating []*Route
	// Searched is set if the routes were not named.
	Searched bool
	// Weightless are Ingresses that send to stable too, and whose controller has no weights.
	Weightless []*Route
	// Unread lists the resources and the delegates that the caller may not read.
	Unread    []string
	Ingresses Ingresses
}
