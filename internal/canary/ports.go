package canary

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/serin-rollouts/serin/internal/autoscale"
)

// checkPorts compares with the ports that stable declares, since a container may listen on a number that it does not list.
func checkPorts(p *planner) {
	templates := p.plan.Stable.Templates
	for _, service := range p.ServicesOf(templates.Old.Labels) {
		for _, port := range service.Spec.Ports {
			target := cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
			if !declares(templates.Old.Spec, target, port.Protocol) || declares(templates.New.Spec, target, port.Protocol) {
				continue
			}
			risk := fmt.Sprintf("Service %s sends to the port %s, which the new template does not have, so its requests would fail",
				service.Name, target.String())
			p.refuseUnlessForced(risk, fixForService(p, "keep that port in the template until the Service's targetPort has changed"))
		}
	}
}

func declares(pod corev1.PodSpec, target intstr.IntOrString, protocol corev1.Protocol) bool {
	isTarget := func(port corev1.ContainerPort) bool {
		sameProtocol := cmp.Or(port.Protocol, corev1.ProtocolTCP) == cmp.Or(protocol, corev1.ProtocolTCP)
		return sameProtocol && (target == intstr.FromString(port.Name) || target == intstr.FromInt32(port.ContainerPort))
	}
	return slices.ContainsFunc(autoscale.LongRunning(pod), func(c corev1.Container) bool { return slices.ContainsFunc(c.Ports, isTarget) })
}
