package canary_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
)

func TestTemplateThatLosesAPortOfItsServiceNeedsForce(t *testing.T) {
	const web = "{name: web, containerPort: 8080}"
	for name, c := range map[string]struct{ servicePort, ports, sidecars, refusal string }{
		"renamed":               {"port: 80, targetPort: web", "{name: api, containerPort: 8080}", "", "Service shop sends to the port web"},
		"another protocol":      {"port: 80, targetPort: web", "{name: web, containerPort: 8080, protocol: UDP}", "", "the port web"},
		"renumbered":            {"port: 80, targetPort: 8080", "{name: web, containerPort: 9090}", "", "the port 8080"},
		"no targetPort":         {"port: 8080", "{name: web, containerPort: 9090}", "", "the port 8080"},
		"renumbered under name": {"port: 80, targetPort: web", "{name: web, containerPort: 9090}", "", ""},
		"renamed over a number": {"port: 80, targetPort: 8080", "{name: api, containerPort: 8080}", "", ""},
		"never declared":        {"port: 80, targetPort: 7070", "", "", ""},
		"moved to a sidecar":    {"port: 80, targetPort: web", "", "{name: proxy, restartPolicy: Always, ports: [" + web + "]}", ""},
		"in an init container":  {"port: 80, targetPort: web", "", "{name: setup, ports: [" + web + "]}", "the port web"},
	} {
		around := shop(t, "{app: shop}")
		around.Stable.Spec.Template.Spec.Containers[0].Ports = fixture.Parse[[]corev1.ContainerPort](t, "["+web+"]")
		around.Services[0].Spec.Ports = fixture.Parse[[]corev1.ServicePort](t, "[{"+c.servicePort+"}]")
		rollout := "template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: shop, ports: [" + c.ports + "]}], " +
			"initContainers: [" + c.sidecars + "]}}"

		assertRefusal(t, c.refusal, plan(t, around, rollout), name)
		assert.Empty(t, plan(t, around, rollout+", force: true").Problems, name)
	}
}
