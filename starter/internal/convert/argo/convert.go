// Package argo converts a Rollout of Argo Rollouts, with its analysis templates.
package argo

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

const (
	group = "argoproj.io"
	// defaultScaleDownDelay is how long Argo keeps pods that a router may still send to.
	defaultScaleDownDelay = spec.Duration(30 * time.Second)
)

// Is reports whether the document is Argo's Rollout.
func Is(document manifest.Document) bool {
	return document.Group() == group && document.Kind == "Rollout"
}

// Target is the name of the Deployment that takes the Rollout's place.
func Target(document manifest.Document) string {
	return cmp.Or(document.Text("spec", "workloadRef", "name"), document.Name)
}

type converter struct {
	*convert.Conversion
	rollout rollout
	sides   convert.Sides
}

// Convert looks for the Rollout's templates in the input. Namespace is for the objects that name none.
func Convert(document manifest.Document, input []manifest.Document, namespace string) *convert.Conversion {
	c := &converter{Conversion: convert.Start(document, input, namespace)}
	c.Decode(document, &c.rollout, rolloutKeys)
	c.Request.Deployment, c.Request.ReadyTimeout = Target(document), convert.Seconds(c.rollout.Spec.ProgressDeadlineSeconds)
	at := convert.In(document).Key("spec.strategy")
	switch strategy := c.rollout.Spec.Strategy; {
	case (strategy.Canary == nil) == (strategy.BlueGreen == nil):
		c.Refuse(at, "the Rollout needs one strategy, canary or blueGreen: give its whole manifest")
	case strategy.Canary != nil:
		c.convertCanary(at.Key("canary"), *strategy.Canary)
	default:
		c.convertBlueGreen(at.Key("blueGreen"), *strategy.BlueGreen)
	}
	return c.Finish()
}

func (c *converter) convertCanary(at convert.Place, strategy canary) {
	c.convertWorkload(at, update{strategy.MaxSurge, strategy.MaxUnavailable, strategy.StableMetadata})
	c.nameCanary(at.Key("canaryService"), strategy.StableService, strategy.CanaryService, strategy.CanaryMetadata)
	if strategy.TrafficRouting != nil {
		c.convertRouting(at.Key("trafficRouting"), *strategy.TrafficRouting)
		c.Request.Traffic.Drain = cmp.Or(convert.Seconds(strategy.ScaleDownDelaySeconds), new(defaultScaleDownDelay))
	} else if strategy.ScaleDownDelaySeconds != nil {
		c.Note(at.Key("scaleDownDelaySeconds"), "scaleDownDelaySeconds left out: it applies only with a router")
	}
	c.convertSteps(at, strategy)
	if strategy.Analysis != nil {
		c.convertAnalysis(at.Key("analysis"), *strategy.Analysis, inBackground)
	}
}

func (c *converter) convertBlueGreen(at convert.Place, strategy blueGreen) {
	c.convertWorkload(at, update{maxUnavailable: cmp.Or(strategy.MaxUnavailable, new(intstr.FromInt32(0))), pods: strategy.ActiveMetadata})
	c.nameCanary(at.Key("previewService"), strategy.ActiveService, strategy.PreviewService, strategy.PreviewMetadata)
	c.Request.Traffic = spec.Traffic{Mode: spec.TrafficRoute, Drain: new(defaultScaleDownDelay)}
	c.Note(at, "Serin switches the routes that send to the active Service, and needs one. "+
		"Clients that call the Service itself get the new version by a rolling update, at the promotion")

	preview := spec.Step{Hold: convert.Seconds(&strategy.AutoPromotionSeconds)}
	if strategy.PrePromotionAnalysis != nil {
		*preview.Hold += c.convertAnalysis(at.Key("prePromotionAnalysis"), *strategy.PrePromotionAnalysis, beforeTraffic)
	}
	if strategy.AutoPromotionEnabled != nil && !*strategy.AutoPromotionEnabled {
		preview.Approval = c.approval(at.Key("autoPromotionEnabled"))
	}
	if *preview.Hold > 0 || preview.Approval != nil || strategy.PrePromotionAnalysis != nil {
		c.Request.Steps = []spec.Step{preview}
	}

	// The old pods stay for the whole hold, so going back is as quick as it is during Argo's delay.
	hold := *cmp.Or(convert.Seconds(strategy.ScaleDownDelaySeconds), new(defaultScaleDownDelay))
	if strategy.PostPromotionAnalysis != nil {
		hold = max(hold, c.convertAnalysis(at.Key("postPromotionAnalysis"), *strategy.PostPromotionAnalysis, withTraffic))
	}
	c.Request.Steps = append(c.Request.Steps, spec.Step{Weight: 100, Hold: &hold})
}

// nameCanary keeps the canary's Service name and pod labels, since queries, URLs and Jobs contain them.
func (c *converter) nameCanary(at convert.Place, stableService, canaryService string, pods podLabels) {
	c.sides = convert.Sides{Stable: []string{c.Source.Name, c.Request.Deployment, stableService}, CanaryService: canaryService}
	if selector := c.rollout.Spec.Selector; selector != nil {
		c.sides.Stable = slices.AppendSeq(c.sides.Stable, maps.Values(selector.MatchLabels))
	}
	c.Request.Canary.PodLabels = pods.Labels
	switch {
	case canaryService == "":
	case stableService == "":
		c.Note(at, "Service %s is not made for the canary, as no stableService is named to copy: set canary.services if you need it",
			canaryService)
	default:
		c.Request.Canary.Services = map[string]string{stableService: canaryService}
		c.Note(at, "Serin makes Service %s for each rollout: take yours out of the routes, and delete it", canaryService)
	}
}

func (c *converter) approval(at convert.Place) *spec.Approval {
	c.Note(at, "the wait for `serin approve` ends after %s, with a rollback: set approval.timeout for longer", spec.MaxWait)
	return &spec.Approval{}
}

func (c *converter) isRouted() bool { return c.Request.Traffic.Mode.Routed() }
