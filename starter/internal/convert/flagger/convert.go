// Package flagger converts a Canary of Flagger, with its metric templates.
package flagger

import (
	"cmp"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

const (
	group = "flagger.app"
	// noRouter is the provider with which Flagger tests a version that gets no user's request.
	noRouter = "kubernetes"

	defaultInterval, minInterval = time.Minute, 10 * time.Second
)

// Is reports whether the document is Flagger's Canary.
func Is(document manifest.Document) bool {
	return document.Group() == group && document.Kind == "Canary"
}

// Target is the name of the Deployment that the Canary is for.
func Target(document manifest.Document) string {
	return cmp.Or(document.Text("spec", "targetRef", "name"), document.Name)
}

type converter struct {
	*convert.Conversion
	settings settings
	analysis analysis
	// top and at are the places of those two.
	top, at convert.Place
	// service is the name of stable's Service.
	service  string
	interval time.Duration
}

// Convert looks for the Canary's templates in the input. Namespace is for the objects that name none.
func Convert(document manifest.Document, input []manifest.Document, namespace string) *convert.Conversion {
	c := &converter{Conversion: convert.Start(document, input, namespace), top: convert.In(document).Key("spec")}
	var read canary
	c.Decode(document, &read, canaryKeys)
	c.settings = read.Spec
	c.convertTarget()
	c.convertRouter()
	if c.chooseAnalysis() {
		c.convertSteps()
		c.convertMetrics()
		c.convertWebhooks()
	}
	c.convertMetricsServer()
	return c.Finish()
}

func (c *converter) convertTarget() {
	target := c.settings.TargetRef
	if target.Kind != "Deployment" || target.Name == "" {
		c.Refuse(c.top.Key("targetRef"), "Serin releases only Deployments: name one in targetRef, with its kind")
	}
	c.Request.Deployment, c.Request.ReadyTimeout = target.Name, convert.Seconds(c.settings.ProgressDeadlineSeconds)
	c.service = cmp.Or(c.settings.Service.Name, target.Name)
	c.Note(c.top.Key("service"), "the Service and the route that Flagger has made are deleted with the Canary: "+
		"first have your own, which send to Deployment %s through Service %s", target.Name, c.service)
}

func (c *converter) convertRouter() {
	traffic, ingress := &c.Request.Traffic, c.settings.IngressRef.Name
	traffic.Mode = spec.TrafficRoute
	switch provider := c.settings.Provider; {
	case provider == "nginx" && ingress == "":
		c.Refuse(c.top.Key("provider"), "the provider nginx needs an Ingress: name it in ingressRef")
	case provider == "nginx", provider == "" && ingress != "":
		traffic.Route = "ingress/" + ingress
		return
	case provider == "":
		c.Note(c.top, "no provider is named, so Serin takes all routes in the namespace that send to stable")
	case provider == "istio":
		traffic.Route = "virtualservice/" + c.service
	case provider == "traefik":
		traffic.Route = "traefikservice/" + c.service
	case strings.HasPrefix(provider, "gatewayapi"):
		traffic.Route = "httproute/" + c.service
	case provider != noRouter:
		c.Refuse(c.top.Key("provider"), "the provider %s cannot be converted: %s", provider, otherRouter)
	}
	if ingress != "" {
		c.Note(c.top.Key("ingressRef"), "ingressRef left out: this provider does not split traffic in an Ingress")
	}
}

// chooseAnalysis reports false if there is none.
func (c *converter) chooseAnalysis() bool {
	switch current, old := c.settings.Analysis, c.settings.CanaryAnalysis; {
	case current != nil:
		c.analysis, c.at = *current, c.top.Key("analysis")
		if old != nil {
			c.Note(c.top.Key("canaryAnalysis"), "canaryAnalysis left out: Flagger too reads only analysis")
		}
	case old != nil:
		c.analysis, c.at = *old, c.top.Key("canaryAnalysis")
	default:
		c.Note(c.top, "with no analysis Flagger promotes at once, and Serin runs its default steps")
		if c.settings.Provider == noRouter {
			c.Request.Traffic = spec.Traffic{}
		}
		return false
	}
	c.interval = max(cmp.Or(c.Duration(c.at.Key("interval"), c.analysis.Interval), defaultInterval), minInterval)
	return true
}

// convertMetricsServer lets the built-in checks read the Prometheus that Flagger's did, unless the queries go elsewhere.
func (c *converter) convertMetricsServer() {
	switch address, at := c.settings.MetricsServer, c.top.Key("metricsServer"); {
	case address == "":
	case c.Request.Prometheus == nil:
		c.UsePrometheus(convert.Server{At: at, Address: address})
	case c.Request.Prometheus.URL != address:
		c.Note(at, "metricsServer left out: a rollout asks one Prometheus, which is that of the MetricTemplates")
	}
}
