// Package probes reads from a pod's spec which requests the kubelet sends it, since those are no evidence about a release.
package probes

import (
	"cmp"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/template"
)

const (
	usualPaths = `/(healthz?|healthcheck|livez?|liveness|readyz?|readiness|metrics|q/metrics|stats/prometheus)/?|` +
		`/(actuator|health|q/health)/.*`
	// defaultPeriod is the API server's, in seconds.
	defaultPeriod = 10
)

// Probe is a probe that may reach the application as a request.
type Probe struct {
	// At is where the kubelet sends it. Its port is 0 if Serin cannot send the same.
	At kube.Endpoint
	// Path is what the application sees. It is empty if that is not known.
	Path      string
	PerSecond float64
	// Startup probes end when the pod has started.
	Startup bool
	// Command is set if a program in the pod sends it, with its own user agent.
	Command bool
}

// Of lists the probes of all containers but a mesh's proxy.
func Of(pod corev1.PodSpec) (probes []Probe) {
	rewritten := rewrittenByIstio(pod)
	for _, container := range template.Containers(&pod) {
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
			if probe == nil || probe.TCPSocket != nil || IsMeshProxy(container.Name) {
				continue
			}
			read := parse(*probe, *container)
			switch original, wasRewritten := rewritten[read.Path]; {
			case wasRewritten && original.HTTPGet == nil:
				continue
			case wasRewritten:
				read.Path = pathOf(original.HTTPGet.Path)
			case strings.HasPrefix(read.Path, "/app-health/"): // Istio's agent calls a path that is not known
				read.Path = ""
			}
			read.PerSecond, read.Startup = 1/float64(cmp.Or(probe.PeriodSeconds, defaultPeriod)), probe == container.StartupProbe
			read.Command = probe.Exec != nil
			probes = append(probes, read)
		}
	}
	return probes
}

// IsMeshProxy knows a mesh's sidecar by its container's name.
func IsMeshProxy(container string) bool {
	return container == "istio-proxy" || container == "linkerd-proxy"
}

var (
	localURL         = regexp.MustCompile(`(?:(https?)://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?::([^/\s"']+))?(/[\w./-]*)?`)
	grpcProbeCommand = regexp.MustCompile(`grpc[_-]health[_-]probe`)
)

func parse(probe corev1.Probe, container corev1.Container) Probe {
	if get := probe.HTTPGet; get != nil {
		at := kube.Endpoint{Scheme: strings.ToLower(string(get.Scheme)), Port: get.Port.IntVal, Path: "/" + strings.TrimPrefix(get.Path, "/")}
		for _, port := range container.Ports {
			if get.Port.StrVal != "" && port.Name == get.Port.StrVal {
				at.Port = port.ContainerPort
			}
		}
		return Probe{At: at, Path: pathOf(get.Path)}
	}
	if probe.GRPC != nil || probe.Exec != nil && slices.ContainsFunc(probe.Exec.Command, grpcProbeCommand.MatchString) {
		return Probe{Path: "/grpc.health.v1.Health/Check"}
	}
	if probe.Exec == nil {
		return Probe{}
	}
	called := localURL.FindStringSubmatch(strings.Join(probe.Exec.Command, " ")) // as with curl or wget
	if called == nil {
		return Probe{}
	}
	port, err := strconv.ParseUint(cmp.Or(called[2], map[string]string{"https": "443"}[called[1]], "80"), 10, 16)
	if err != nil { // as with $PORT
		return Probe{Path: pathOf(called[3])}
	}
	return Probe{At: kube.Endpoint{Scheme: called[1], Port: int32(port), Path: pathOf(called[3])}, Path: pathOf(called[3])}
}

func pathOf(target string) string {
	path, _, _ := strings.Cut(target, "?")
	return "/" + strings.TrimPrefix(path, "/")
}

// rewrittenByIstio maps the paths on which Istio's agent takes probes to the probes that the team wrote.
func rewrittenByIstio(pod corev1.PodSpec) (originals map[string]corev1.ProbeHandler) {
	for _, container := range template.Containers(&pod) {
		for _, variable := range container.Env {
			if variable.Name == "ISTIO_KUBE_APP_PROBERS" {
				_ = json.Unmarshal([]byte(variable.Value), &originals) // if that fails, the probes' paths are taken as not known
			}
		}
	}
	return originals
}

// PerSecond is how many of the probes a pod gets once it has started.
func PerSecond(probes []Probe) (rate float64) {
	for _, probe := range probes {
		if !probe.Startup {
			rate += probe.PerSecond
		}
	}
	return rate
}

// Unlabelled keeps the probes that no path tells from users' requests: those of "/", and those whose path is not known.
func Unlabelled(probes []Probe) []Probe {
	return slices.DeleteFunc(slices.Clone(probes), func(probe Probe) bool { return strings.Trim(probe.Path, "/") != "" })
}

// PathPattern is a regular expression for the paths of the probes, the others given, and the usual ones of health and metrics.
func PathPattern(probes []Probe, others ...string) string {
	for _, probe := range probes {
		others = append(others, probe.Path)
	}
	pattern := usualPaths
	for _, path := range slices.Compact(slices.Sorted(slices.Values(others))) {
		if path := strings.Trim(pathOf(path), "/"); path != "" { // users' requests go to "/" too
			pattern += "|/?" + regexp.QuoteMeta(path) + "/?"
		}
	}
	return pattern
}

// BeforeReady is the most probes that a pod can have failed before it was ready.
func BeforeReady(pod *corev1.Pod) (most int64) {
	var perSecond float64
	for _, probe := range Of(pod.Spec) {
		perSecond += probe.PerSecond
	}
	for _, status := range pod.Status.ContainerStatuses {
		if running := status.State.Running; running != nil {
			most = max(most, int64(math.Ceil(health.ReadySince(pod).Sub(running.StartedAt.Time).Seconds()*perSecond)))
		}
	}
	return most
}
