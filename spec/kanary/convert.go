package kanary

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

const defaultMaxReplicas = 10

type converter struct {
	settings
	document manifest.Document
	request  protocol.Request
	problems manifest.Problems
}

// Target is the name of the Deployment that the document is for.
func Target(document manifest.Document) string {
	return cmp.Or(document.Text("spec", "deploymentName"), document.Text("spec", "template", "metadata", "name"), document.Name)
}

// Convert gives the rollout that does what the file means. Unknown keys become warnings, since Kanary ignored them.
func Convert(document manifest.Document) (protocol.Request, manifest.Problems) {
	var read file
	c := &converter{document: document}
	for _, problem := range document.Decode(&read) {
		if problem.UnknownKey {
			c.request.Origin.Warnings = append(c.request.Origin.Warnings, problem.String()+" (ignored, as by Kanary)")
		} else {
			c.problems = append(c.problems, problem)
		}
	}
	c.settings = read.Spec
	c.convertTarget()
	c.convertScale()
	c.convertTraffic()
	c.convertValidations()
	if c.Schedule != "" {
		at, err := time.Parse(time.RFC3339, c.Schedule)
		if err != nil {
			c.refuse("spec.schedule", "the schedule is not a time: write it as 2026-03-01T22:00:00Z")
		}
		c.request.At = at
	}
	return c.request, c.problems
}

func (c *converter) refuse(path, format string, args ...any) {
	c.problems = append(c.problems, c.document.Problem(path, format, args...))
}

// convertTarget keeps Kanary's names and labels, since users' queries contain them.
func (c *converter) convertTarget() {
	name, template := c.document.Name, c.Template
	if name == "" {
		c.refuse("metadata.name", "a KanaryDeployment needs a metadata.name")
	}
	if len(template.Spec.Template.Spec.Containers) == 0 {
		c.refuse("spec.template.spec.template", "there is no container under spec.template.spec.template.spec: give the whole Deployment there")
	}
	r := &c.request
	r.Namespace, r.Deployment, r.Template = c.document.Namespace, Target(c.document), &template.Spec.Template
	r.Canary = spec.Canary{
		Name:      r.Deployment + "-kanary-" + name,
		Labels:    labels.Merge(template.Metadata.Labels, labels.Set{group + "/iskanary": "true", group + "/name": name}),
		PodLabels: labels.Set{group + "/canary-pod": "true", group + "/name": name},
	}
	whole := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: r.Deployment, Labels: template.Metadata.Labels, Annotations: template.Metadata.Annotations},
		Spec:       template.Spec.DeploymentSpec,
	}
	// apps/v1beta1 took a missing selector from the pods' labels.
	whole.Spec.Selector = cmp.Or(whole.Spec.Selector, &metav1.LabelSelector{MatchLabels: r.Template.Labels})
	r.Origin.Create, r.Origin.Merge = whole, true
}

func (c *converter) convertScale() {
	hpa := c.Scale.HPA
	if hpa == nil {
		c.request.Replicas = cmp.Or(c.Scale.Static.Replicas, new(int32(1)))
		if *c.request.Replicas < 1 {
			c.refuse("spec.scale.static.replicas", "a canary with no pod tests nothing: use 1 or more")
		}
		return
	}
	scaling := &c.request.Autoscaling
	scaling.MinReplicas, scaling.MaxReplicas = new(cmp.Or(hpa.MinReplicas, 1)), new(cmp.Or(hpa.MaxReplicas, defaultMaxReplicas))
	for _, metric := range hpa.Metrics {
		scaling.Metrics = append(scaling.Metrics, autoscale.FromOldMetric(metric))
	}
	if len(scaling.Metrics) == 0 {
		scaling.Metrics = []autoscalingv2.MetricSpec{autoscale.CPUMetric(autoscale.DefaultCPUPercent)}
	}
	for _, problem := range autoscale.Problems(&autoscale.HPA{Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		MinReplicas: scaling.MinReplicas, MaxReplicas: *scaling.MaxReplicas, Metrics: scaling.Metrics,
	}}) {
		c.refuse("spec.scale.hpa", "%s", problem)
	}
}

// convertTraffic gives the one step the lowest weight, so that only the size that the file asks for counts.
func (c *converter) convertTraffic() {
	r, source := &c.request, strings.ToLower(cmp.Or(c.Traffic.Source, "none"))
	r.Steps, r.Traffic.Mode = []spec.Step{{Weight: 1}}, spec.TrafficNone
	switch {
	case !slices.Contains([]string{"service", "kanary-service", "both", "mirror", "none"}, source):
		c.refuse("spec.traffic.source", "the traffic source %q is not known: use service, kanary-service, both, mirror or none", c.Traffic.Source)
	case source == "mirror":
		r.Traffic.Mode, r.Steps[0].Weight = spec.TrafficMirror, 100
	case c.ServiceName == "" && source != "none":
		c.refuse("spec.traffic.source", "the traffic source %s needs spec.serviceName", source)
	case source == "service", source == "both":
		r.Traffic.Mode = spec.TrafficPods
	}
	if c.ServiceName != "" && source != "service" {
		r.Canary.Services = map[string]string{c.ServiceName: cmp.Or(c.Traffic.KanaryService, c.ServiceName+"-kanary-"+c.document.Name)}
	}
}
