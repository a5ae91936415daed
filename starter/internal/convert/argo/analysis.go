package argo

import (
	"regexp"
	"slices"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

// timing is when Argo runs an analysis.
type timing int

const (
	beforeTraffic timing = iota
	withTraffic
	inBackground
)

// A template is one that an analysis uses, itself or through another.
type template struct {
	analysisTemplate
	document manifest.Document
}

func (t template) at() convert.Place { return convert.In(t.document).Key("spec") }

// run is one analysis, with what its metrics share.
type run struct {
	*converter
	when      timing
	templates []template
	args      map[string]value
	// dryRun has patterns for the names of the metrics that cannot fail the release.
	dryRun []string
}

// convertAnalysis adds the checks of an analysis, and returns how long Argo takes to pass it.
func (c *converter) convertAnalysis(at convert.Place, use analysis, when timing) (duration spec.Duration) {
	r := &run{converter: c, when: when}
	if len(use.Templates) == 0 {
		c.Refuse(at, "this analysis names no template: list them under templates, each with its templateName")
	}
	r.load(at, use)
	r.bindArguments(at, use.Args)
	for _, template := range r.templates {
		for i, metric := range template.Spec.Metrics {
			duration = max(duration, r.convertMetric(template.at().Item("metrics", i), metric))
		}
	}
	if when != inBackground {
		c.Note(at, "this analysis is not tied to its place: queries and URLs are checked in every step, and Jobs run before the first")
	}
	return duration
}

// load follows the references of templates to each other. Like Argo, it takes each template once.
func (r *run) load(at convert.Place, use analysis) {
	for _, rule := range use.DryRun {
		r.dryRun = append(r.dryRun, rule.MetricName)
	}
	for i, reference := range use.Templates {
		kind, namespace := "AnalysisTemplate", r.Request.Namespace
		if reference.ClusterScope {
			kind, namespace = "ClusterAnalysisTemplate", ""
		}
		document, found := r.Find(at.Item("templates", i), group, kind, namespace, reference.TemplateName)
		if !found || slices.ContainsFunc(r.templates, func(t template) bool { return t.document == document }) {
			continue
		}
		loaded := template{document: document}
		r.Decode(document, &loaded.analysisTemplate, templateKeys)
		if len(loaded.Spec.Metrics)+len(loaded.Spec.Templates) == 0 {
			r.Refuse(loaded.at(), "%s has no metrics: give its whole manifest", document)
		}
		r.templates = append(r.templates, loaded)
		r.load(loaded.at(), loaded.Spec.analysis)
	}
}

func (r *run) isDryRun(name string) bool {
	return slices.ContainsFunc(r.dryRun, func(pattern string) bool {
		matches, _ := regexp.MatchString(pattern, name) // Argo too takes a broken pattern for one that matches nothing
		return matches
	})
}
