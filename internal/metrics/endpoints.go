package metrics

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/probes"
	"github.com/serin-rollouts/serin/internal/template"
)

// DeclaredPorts are the pod's TCP ports.
func DeclaredPorts(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	for _, container := range template.Containers(&pod.Spec) {
		ports = append(ports, container.Ports...)
	}
	return slices.DeleteFunc(ports, func(port corev1.ContainerPort) bool {
		return cmp.Or(port.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP
	})
}

// portsOf adds to the declared ports those that Services and probes call, since declaring one is optional.
func portsOf(pod *corev1.Pod, services []corev1.Service) (ports []int32) {
	for _, port := range DeclaredPorts(pod) {
		ports = append(ports, port.ContainerPort)
	}
	for _, service := range services {
		for _, port := range service.Spec.Ports {
			if cmp.Or(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
				ports = append(ports, port.TargetPort.IntVal)
			}
		}
	}
	for _, probe := range probes.Of(pod.Spec) {
		ports = append(ports, probe.At.Port)
	}
	return slices.DeleteFunc(sortedSet(ports), func(port int32) bool { return port == 0 })
}

// endpointsAt takes the scheme from a port's name if none is given.
func endpointsAt(pod *corev1.Pod, scheme string, ports []int32, paths ...string) (endpoints []kube.Endpoint) {
	for _, port := range ports {
		at := kube.Endpoint{Scheme: strings.TrimSuffix(strings.ToLower(scheme), "http"), Port: port}
		isTLS := func(declared corev1.ContainerPort) bool {
			return declared.ContainerPort == port && strings.HasPrefix(declared.Name, "https")
		}
		if scheme == "" && slices.ContainsFunc(DeclaredPorts(pod), isTLS) {
			at.Scheme = "https"
		}
		for _, path := range paths {
			at.Path = "/" + strings.TrimPrefix(cmp.Or(path, usualPaths[0]), "/")
			endpoints = append(endpoints, at)
		}
	}
	return endpoints
}

// annotated returns the endpoints in the prometheus.io annotations of the pod, which a mesh may have rewritten, and of its Services.
func annotated(pod *corev1.Pod, services []corev1.Service) (endpoints []kube.Endpoint) {
	all := []map[string]string{pod.Annotations}
	for _, service := range services {
		all = append(all, service.Annotations)
	}
	for _, annotations := range all {
		if annotations["prometheus.io/scrape"] == "true" {
			ports := portsOf(pod, services)
			if port, err := strconv.ParseUint(annotations["prometheus.io/port"], 10, 16); err == nil {
				ports = []int32{int32(port)}
			}
			endpoints = append(endpoints, endpointsAt(pod, annotations["prometheus.io/scheme"], ports, annotations["prometheus.io/path"])...)
		}
	}
	return endpoints
}

// monitor is the part that a ServiceMonitor and a PodMonitor share.
type monitor struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Selector          metav1.LabelSelector `json:"selector"`
		NamespaceSelector struct {
			Any        bool     `json:"any"`
			MatchNames []string `json:"matchNames"`
		} `json:"namespaceSelector"`
		ServiceEndpoints []monitorEndpoint `json:"endpoints"`
		PodEndpoints     []monitorEndpoint `json:"podMetricsEndpoints"`
	} `json:"spec"`
}

type monitorEndpoint struct {
	Port       string             `json:"port"`
	PortNumber int32              `json:"portNumber"`
	TargetPort intstr.IntOrString `json:"targetPort"`
	Path       string             `json:"path"`
	Scheme     string             `json:"scheme"`
}

func (m *monitor) selects(object metav1.Object) bool {
	return m.selectorIn(object.GetNamespace()).Matches(labels.Set(object.GetLabels()))
}

func (m *monitor) selectorIn(namespace string) labels.Selector {
	namespaces := m.Spec.NamespaceSelector
	here := namespaces.Any || slices.Contains(namespaces.MatchNames, namespace) || len(namespaces.MatchNames) == 0 && m.Namespace == namespace
	selector, err := metav1.LabelSelectorAsSelector(&m.Spec.Selector)
	if !here || err != nil {
		return labels.Nothing()
	}
	return selector
}

// MonitorSelectors returns the selectors by which the Prometheus operator picks a namespace's pods and Services to scrape.
func MonitorSelectors(ctx context.Context, client *kube.Client, namespace string) (pods, services []labels.Selector, _ error) {
	monitors, err := listMonitors(ctx, client, namespace)
	for _, m := range monitors {
		if len(m.Spec.PodEndpoints) > 0 {
			pods = append(pods, m.selectorIn(namespace))
		}
		if len(m.Spec.ServiceEndpoints) > 0 {
			services = append(services, m.selectorIn(namespace))
		}
	}
	return pods, services, err
}

func monitored(pod *corev1.Pod, services []corev1.Service, monitors []*monitor) (endpoints []kube.Endpoint) {
	add := func(at monitorEndpoint, port intstr.IntOrString) {
		for _, declared := range DeclaredPorts(pod) {
			if port.StrVal != "" && declared.Name == port.StrVal {
				port = intstr.FromInt32(declared.ContainerPort)
			}
		}
		if port.IntVal > 0 {
			endpoints = append(endpoints, endpointsAt(pod, at.Scheme, []int32{port.IntVal}, at.Path)...)
		}
	}
	for _, m := range monitors {
		for _, at := range m.Spec.PodEndpoints {
			if m.selects(pod) {
				add(at, cmp.Or(intstr.IntOrString{StrVal: at.Port}, intstr.FromInt32(at.PortNumber), at.TargetPort))
			}
		}
		for _, service := range services {
			for _, at := range m.Spec.ServiceEndpoints {
				if m.selects(&service) {
					add(at, targetOf(service, at))
				}
			}
		}
	}
	return endpoints
}

func targetOf(service corev1.Service, at monitorEndpoint) intstr.IntOrString {
	for _, port := range service.Spec.Ports {
		if at.Port != "" && port.Name == at.Port {
			return port.TargetPort
		}
	}
	return at.TargetPort
}

// listMonitors gives those that the caller may see. Most clusters have no such resource.
func listMonitors(ctx context.Context, client *kube.Client, namespace string) (monitors []*monitor, _ error) {
	for _, resource := range []string{"podmonitors", "servicemonitors"} {
		kind := schema.GroupVersionResource{Group: "monitoring.coreos.com", Version: "v1", Resource: resource}
		found, err := kube.CustomObjects[*monitor](client, kind, metav1.NamespaceAll).List(ctx)
		if apierrors.IsForbidden(err) {
			found, err = kube.CustomObjects[*monitor](client, kind, namespace).List(ctx)
		}
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		monitors = append(monitors, found...)
	}
	return monitors, nil
}
