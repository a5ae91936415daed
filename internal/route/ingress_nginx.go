package route

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/words"
)

const (
	nginxPrefix = "nginx.ingress.kubernetes.io/"
	// nginxSettles covers the second after which nginx's workers look for changes, and Traefik's 2 s where that serves the class.
	nginxSettles = 3 * time.Second
)

var (
	// readFromCanary begin the annotations that nginx reads from a canary Ingress. It takes all others from the user's.
	readFromCanary  = []string{"load-balance", "upstream-hash-by", "service-upstream", "affinity", "session-cookie-"}
	nginxHeaderText = regexp.MustCompile(`^[A-Za-z0-9._~/:-]+$`)
)

func isCanaryAnnotation(key string) bool { return strings.HasPrefix(key, nginxPrefix+"canary") }

// canaryAnnotations always have a weight, since a request without the header falls through to it.
func canaryAnnotations(split Split) map[string]string {
	annotations := map[string]string{nginxPrefix + "canary": "true", nginxPrefix + "canary-weight": fmt.Sprint(split.Weight)}
	if split.Hundredths > 0 {
		annotations[nginxPrefix+"canary-weight"] = fmt.Sprint(split.Hundredths)
		annotations[nginxPrefix+"canary-weight-total"] = fmt.Sprint(fineScale)
	}
	if split.Header.Name != "" {
		annotations[nginxPrefix+"canary-by-header"] = split.Header.Name
		annotations[nginxPrefix+"canary-by-header-value"] = split.Header.Value
	}
	return annotations
}

func (i *ingress) isCanary() bool {
	return strings.EqualFold(i.Annotations[nginxPrefix+"canary"], "true")
}

// A location is a host and a path with its backend. The default backend has neither host nor path.
type location struct {
	host, path string
	backend    networkingv1.IngressServiceBackend
}

func (i *ingress) locations() (all []location) {
	if backend := i.Spec.DefaultBackend; backend != nil && backend.Service != nil {
		all = append(all, location{backend: *backend.Service})
	}
	for _, rule := range i.Spec.Rules {
		for _, path := range pathsOf(rule) {
			if path.Backend.Service != nil {
				all = append(all, location{rule.Host, path.Path, *path.Backend.Service})
			}
		}
	}
	return all
}

func (i *ingress) prepareNGINX(to Backends, around Surroundings) Preparation {
	prepared := settlingIn(to, nginxSettles)
	prepared.Original, prepared.Copy = i.Name, i.canaryIngress(to)
	prepared.needStablePods(i.ref(), around)
	if i.isCanary() {
		prepared.refuse("%s is itself a canary Ingress: name the main one", i.ref())
	}
	for _, header := range around.Headers {
		if !nginxHeaderText.MatchString(header.Name) || !nginxHeaderText.MatchString(header.Value) {
			prepared.refuse("nginx takes only letters, digits and -._~/: in a canary's header: change the step with header %s", header.Name)
		}
	}
	if i.Annotations[nginxPrefix+"affinity"] == "cookie" {
		prepared.warn("%s has cookie affinity, so only new clients are split, and the canary's share starts below its weight", i.ref())
	}
	i.checkUpstreams(&prepared, around.Ingresses)
	if len(around.Headers) > 0 && i.markedBy() != NGINX {
		i.checkNestedPaths(&prepared, around.Ingresses)
	}
	return prepared
}

// checkNestedPaths is for Traefik serving the class. Its rule for the header is longer than those of nested paths, and so wins over them.
func (i *ingress) checkNestedPaths(prepared *Preparation, all Ingresses) {
	isStables := func(at location) bool { return prepared.Backends.Canaries[at.backend.Name] != "" }
	for _, r := range all.All {
		other, isIngress := r.Router.(*ingress)
		if !isIngress || other.isCanary() {
			continue
		}
		for _, there := range other.locations() {
			covers := func(here location) bool {
				return isStables(here) && here.host == there.host && here.path != "" && strings.HasPrefix(there.path, here.path)
			}
			if !isStables(there) && slices.ContainsFunc(i.locations(), covers) {
				prepared.risk(fmt.Sprintf("if Traefik serves %s, requests for %s with the step's header go to the canary, and not to Service %s",
					i.ref(), there.path, there.backend.Name), "leave out the header step")
			}
		}
	}
}

// checkUpstreams looks at the other Ingresses, since nginx hangs one canary on each Service and port, and not on a rule.
func (i *ingress) checkUpstreams(prepared *Preparation, all Ingresses) {
	isSplit := func(there location) bool {
		return prepared.Backends.Canaries[there.backend.Name] != "" &&
			slices.ContainsFunc(i.locations(), func(here location) bool { return here.backend == there.backend })
	}
	var split []location
	var canaries []*ingress
	var alsoSplit []string
	for _, r := range all.All {
		other, isIngress := r.Router.(*ingress)
		if !isIngress || all.classOf(other) != all.classOf(i) {
			continue
		}
		if other.isCanary() {
			canaries = append(canaries, other)
			continue
		}
		shared := slices.DeleteFunc(other.locations(), func(there location) bool { return !isSplit(there) })
		split = append(split, shared...)
		if len(shared) > 0 && other.Name != i.Name {
			alsoSplit = append(alsoSplit, other.Name)
		}
	}
	overlaps := func(there location) bool {
		return slices.ContainsFunc(split, func(here location) bool { return here.host == there.host && here.path == there.path })
	}
	for _, other := range canaries {
		if slices.ContainsFunc(other.locations(), overlaps) {
			prepared.refuse("%s is already a canary for the Service of %s, and nginx uses only one: delete it", other.ref(), i.ref())
		}
	}
	if len(alsoSplit) > 0 {
		prepared.note("With %s, nginx also splits Ingress %s, which has the same Service and port", i.ref(), words.List(alsoSplit))
	}
}

// canaryIngress has the paths that send to stable, and no weight.
func (i *ingress) canaryIngress(to Backends) *networkingv1.Ingress {
	copied := &networkingv1.Ingress{Spec: networkingv1.IngressSpec{IngressClassName: i.Spec.IngressClassName}}
	copied.Annotations = canaryAnnotations(Split{})
	copied.Annotations["external-dns.alpha.kubernetes.io/controller"] = "serin" // else external-dns publishes the hosts a second time
	for key, value := range i.Annotations {
		isRead := slices.ContainsFunc(readFromCanary, func(start string) bool { return strings.HasPrefix(key, nginxPrefix+start) })
		if isRead || key == classAnnotation {
			copied.Annotations[key] = value
		}
	}
	toCanary := func(backend networkingv1.IngressBackend) *networkingv1.IngressBackend {
		if backend.Service == nil || to.Canaries[backend.Service.Name] == "" {
			return nil
		}
		service := networkingv1.IngressServiceBackend{Name: to.Canaries[backend.Service.Name], Port: backend.Service.Port}
		return &networkingv1.IngressBackend{Service: &service}
	}
	copied.Spec.DefaultBackend = toCanary(ptr.Deref(i.Spec.DefaultBackend, networkingv1.IngressBackend{}))
	for _, rule := range i.Spec.Rules {
		var paths []networkingv1.HTTPIngressPath
		for _, path := range pathsOf(rule) {
			if backend := toCanary(path.Backend); backend != nil {
				paths = append(paths, networkingv1.HTTPIngressPath{Path: path.Path, PathType: path.PathType, Backend: *backend})
			}
		}
		if len(paths) > 0 {
			rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: paths}
			copied.Spec.Rules = append(copied.Spec.Rules, rule)
		}
	}
	copied.Spec.TLS = i.Spec.TLS // nginx ignores it here, but admission policies often demand it
	return copied
}

// StillCopies reports whether the original sends to stable on every path of this canary Ingress.
// If it does not, the canary would take a share of another Service's requests, or get none.
func (r *Route) StillCopies(original *Route, to Backends) bool {
	copied, isIngress := r.Router.(*ingress)
	if !isIngress || original == nil {
		return false
	}
	users, isIngress := original.Router.(*ingress)
	return isIngress && !slices.ContainsFunc(copied.locations(), func(here location) bool {
		here.backend.Name = to.stableOf(here.backend.Name)
		return !slices.Contains(users.locations(), here)
	})
}
