package flagger

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

// These are the names of Flagger's built-in metrics.
const successRate, requestDuration = "request-success-rate", "request-duration"

// convertMetrics does as Flagger does: a metric's name, its query and its template each make a check.
func (c *converter) convertMetrics() {
	for i, metric := range c.analysis.Metrics {
		at := c.at.Item("metrics", i)
		if metric.Threshold != nil && metric.ThresholdRange != nil {
			c.Note(at.Key("threshold"), "threshold left out: Flagger too reads only thresholdRange")
		}
		switch {
		case metric.Name == successRate:
			c.convertSuccessRate(at, *cmp.Or(metric.ThresholdRange, &limits{Min: metric.Threshold}))
		case metric.Name == requestDuration:
			c.convertDuration(at, metric.limits())
		case metric.Query == "" && metric.TemplateRef == nil:
			c.Refuse(at, "metric %s is not built in, and has no query: give it a templateRef", metric.Name)
		}
		if metric.Query != "" {
			c.UsePrometheus(convert.Server{At: c.top.Key("metricsServer"), Address: c.settings.MetricsServer})
			c.addQuery(at, metric, c.query(at.Key("query"), metric.Query, metric))
		}
		if metric.TemplateRef != nil {
			c.convertTemplate(at, metric)
		}
		if metric.Query == "" && metric.TemplateRef == nil && (metric.Interval != "" || len(metric.TemplateVariables) > 0) {
			c.Note(at, "%s keeps only its limits, and no interval: Serin counts the canary's requests itself", metric.Name)
		}
	}
}

// limits takes a lone threshold for a max, which is 0 if there is none.
func (m metric) limits() limits {
	return *cmp.Or(m.ThresholdRange, &limits{Max: cmp.Or(m.Threshold, new(0.0))})
}

func (c *converter) convertSuccessRate(at convert.Place, percent limits) {
	check := &spec.ErrorsCheck{}
	switch {
	case percent.Max != nil && *percent.Max < 100:
		c.Refuse(at, "Serin has no upper limit for the success rate: remove max")
	case percent.Min == nil || *percent.Min <= 0:
	case *percent.Min >= 100:
		c.Refuse(at, "Serin's limit for errors must be above 0: write a min below 100, such as 99.99")
	default:
		const digits = 1e9 // 100 - 99.9 is not 0.1 in binary
		check.Max = new(spec.Rate(math.Round((100-*percent.Min)*digits) / digits))
	}
	c.addBuiltIn(at, spec.Check{Errors: check})
}

func (c *converter) convertDuration(at convert.Place, milliseconds limits) {
	check := &spec.LatencyCheck{}
	if milliseconds.Min != nil && *milliseconds.Min > 0 {
		c.Refuse(at, "Serin has no lower limit for the duration: remove min")
	}
	if milliseconds.Max != nil {
		check.Max = new(spec.Duration(*milliseconds.Max * float64(time.Millisecond)))
		c.Note(at, "the limit of %s is rounded up to a bucket bound of the service's histogram", check.Max)
	}
	c.addBuiltIn(at, spec.Check{Latency: check})
}

func (c *converter) addBuiltIn(at convert.Place, check spec.Check) {
	if slices.ContainsFunc(c.Request.Checks, func(other spec.Check) bool { return other.Kind() == check.Kind() }) {
		c.Refuse(at, "this metric is listed twice, and Serin has one %s check: keep the stricter one", check.Kind())
	}
	c.Request.Checks = append(c.Request.Checks, check)
}

func (c *converter) convertTemplate(at convert.Place, metric metric) {
	namespace := cmp.Or(metric.TemplateRef.Namespace, c.Request.Namespace)
	document, found := c.Find(at.Key("templateRef"), group, "MetricTemplate", namespace, metric.TemplateRef.Name)
	if !found {
		return
	}
	var template metricTemplate
	c.Decode(document, &template, templateKeys)
	provider, specAt := template.Spec.Provider, convert.In(document).Key("spec")
	if cmp.Or(provider.Type, "prometheus") != "prometheus" {
		c.Refuse(specAt.Key("provider.type"), "Serin asks only Prometheus, and not %s: remove metric %s, and ask this source from a job check",
			provider.Type, metric.Name)
		return
	}
	server := convert.Server{At: specAt.Key("provider.address"), Address: provider.Address, Headers: map[string]string{}}
	for name, values := range provider.Headers {
		server.Headers[name] = strings.Join(values, ",")
	}
	if secret := provider.SecretRef.Name; secret != "" {
		server.Token = namespace + "/" + secret
		c.Note(specAt.Key("provider.secretRef"), "Secret %s is taken to hold a token: if it has a password, set prometheus.basicAuth", secret)
	}
	c.UsePrometheus(server)
	c.addQuery(at, metric, c.query(specAt.Key("query"), template.Spec.Query, metric))
}

func (c *converter) addQuery(at convert.Place, metric metric, query string) {
	bounds := metric.limits()
	if bounds.Min == nil && bounds.Max == nil {
		c.Refuse(at.Key("thresholdRange"), "metric %s has no limit: give it a min or a max", metric.Name)
	}
	c.AddCheck(metric.Name, spec.Check{PromQL: &spec.PromQLCheck{
		Query: query, Min: bounds.Min, Max: bounds.Max, Polling: spec.Polling{Interval: c.Interval(c.at.Key("interval"), c.interval)},
	}})
}
