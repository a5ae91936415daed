package canary

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/spec"
)

// trackingKeys mark an object as some tool's own, which would then prune or adopt a copy.
// An entry that ends in a slash is a prefix, and covers its subdomains.
var trackingKeys = []string{
	"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "chart", "heritage",
	"argoproj.io/", "fluxcd.io/", "helm.sh/", "k14s.io/", "keda.sh/", "kubectl.kubernetes.io/",
	"applyset.kubernetes.io/", "config.k8s.io/", "deployment.kubernetes.io/",
	"serin.dev/canary", "serin.dev/spec", "serin.dev/status", "serin.dev/message",
}

func withoutTracking(metadata map[string]string) map[string]string {
	ordinary := maps.Clone(metadata)
	maps.DeleteFunc(ordinary, func(key, _ string) bool {
		return slices.ContainsFunc(trackingKeys, func(tracking string) bool {
			return key == tracking || strings.HasSuffix(tracking, "/") && strings.Contains("."+key, "."+tracking)
		})
	})
	return ordinary
}

// routerAnnotations begin the keys by which a Service tells a router how to call its pods. Others, such as a DNS name or GKE's
// named endpoint groups, claim something that only one Service can have.
var routerAnnotations = []string{
	"alb.ingress.kubernetes.io/", "traefik.ingress.kubernetes.io/service.", "konghq.com/", "projectcontour.io/", "haproxy.org/",
	"cloud.google.com/backend-config", "beta.cloud.google.com/backend-config", "cloud.google.com/app-protocols", "networking.istio.io/",
	"config.linkerd.io/", "balancer.linkerd.io/", "retry.linkerd.io/", "timeout.linkerd.io/",
}

func forRouters(annotations map[string]string) map[string]string {
	kept := maps.Clone(annotations)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return !slices.ContainsFunc(routerAnnotations, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return kept
}

// Metadata is for an object that Serin creates. It keeps the original's
// ordinary labels, because admission policies often demand some.
func (t Target) Metadata(name string, original map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: t.Namespace, Name: name, Labels: labels.Merge(withoutTracking(original), t.Labels())}
}

func canaryMetadata(p *planner) metav1.ObjectMeta {
	return p.target.Metadata(p.target.CanaryName(), labels.Merge(p.Stable.Labels, p.request.Canary.Labels))
}

func (s ClusterState) canaryService(stable string) string {
	return cmp.Or(s.ServiceNames[stable], derive(stable, track))
}

func deriveDeployment(p *planner) {
	pods := *p.plan.Stable.Templates.New.DeepCopy()
	pods.Labels = p.podLabels
	p.plan.Canary = &appsv1.Deployment{
		ObjectMeta: canaryMetadata(p),
		Spec: appsv1.DeploymentSpec{
			Replicas:        new(p.firstSize().Min),
			Selector:        &metav1.LabelSelector{MatchLabels: p.target.Labels()},
			Template:        pods,
			MinReadySeconds: p.Stable.Spec.MinReadySeconds,
		},
	}
	p.plan.Canary.Annotations = withoutTracking(p.Stable.Annotations)
}

// deriveServices gives the canary an address of its own where a route or a test needs one, inside the cluster only.
func deriveServices(p *planner) {
	originals := p.ServicesOf(p.newLabels)
	for _, name := range slices.Sorted(maps.Keys(p.ServiceNames)) {
		if !slices.ContainsFunc(originals, func(service corev1.Service) bool { return service.Name == name }) {
			p.refuse("Service %s does not exist, or does not select the pods of %s: create it, or correct its name", name, p.Stable.Name)
		}
	}
	for _, original := range originals {
		if p.request.Traffic.Mode == spec.TrafficPods && !callsCanary(p.request) && p.ServiceNames[original.Name] == "" {
			continue
		}
		service := corev1.Service{
			ObjectMeta: p.target.Metadata(p.canaryService(original.Name), original.Labels),
			Spec: corev1.ServiceSpec{
				Type:                     corev1.ServiceTypeClusterIP,
				Selector:                 p.target.Labels(),
				Ports:                    slices.Clone(original.Spec.Ports),
				SessionAffinity:          original.Spec.SessionAffinity,
				SessionAffinityConfig:    original.Spec.SessionAffinityConfig,
				IPFamilies:               original.Spec.IPFamilies,
				IPFamilyPolicy:           original.Spec.IPFamilyPolicy,
				PublishNotReadyAddresses: original.Spec.PublishNotReadyAddresses,
			},
		}
		service.Annotations = forRouters(original.Annotations)
		if original.Spec.ClusterIP == corev1.ClusterIPNone {
			service.Spec.ClusterIP = corev1.ClusterIPNone
		}
		for i := range service.Spec.Ports {
			service.Spec.Ports[i].NodePort = 0
		}
		p.ownServices = append(p.ownServices, service)
	}
	if len(p.ownServices) > 0 && p.request.Traffic.Mode == spec.TrafficNone {
		p.note("The canary gets no production traffic; tests reach it through Service %s", serviceNames(p.ownServices))
	}
}
