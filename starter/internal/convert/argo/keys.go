package argo

import "github.com/serin-rollouts/serin/starter/internal/convert"

const (
	noAnalysisRuns = "Serin makes no AnalysisRuns"
	sizedBySerin   = "Serin sizes the canary for each weight, and does not shrink stable"
	ownAffinity    = "Serin adds no affinity between the versions"
	everyRule      = "Serin edits every rule that sends to stable's Service"
	ownRules       = "Serin adds and removes its own rules"
	noHeaderAccess = "to reach the canary by a header, add a header step"
	otherRouter    = "Serin drives Istio, ingress-nginx, ALB, Traefik, HTTPRoutes and GRPCRoutes: " +
		"move to one of those, or remove trafficRouting to split by pods"
	namedRoutes = "Serin takes routes by name: list them under httpRoutes or grpcRoutes"
	plainGet    = "an http check is a plain GET, and judges the status: make the call in a Job"
)

var rolloutKeys = convert.Keys{
	Strict: []string{"spec.strategy.", "spec.template.", "spec.selector."},
	Listed: map[string]string{
		"*.status":                   "the cluster writes it",
		"metadata.*":                 "only the name, namespace, labels and annotations are carried over",
		"spec.analysis":              noAnalysisRuns,
		"spec.rollbackWindow":        "`serin undo` goes back with no canary",
		"spec.progressDeadlineAbort": "Serin always rolls back a canary that is not ready in time",
		"spec.restartAt":             "use `kubectl rollout restart`",
		"workloadRef.scaleDown":      "the Deployment serves again, so remove this from Argo's Rollout before you scale it up",

		"*.antiAffinity":                 ownAffinity,
		"*.abortScaleDownDelaySeconds":   "a canary that has left the routes stays for traffic.drain",
		"*.scaleDownDelayRevisionLimit":  "Serin keeps no pods of earlier versions",
		"*.dynamicStableScale":           sizedBySerin,
		"*.minPodsPerReplicaSet":         sizedBySerin,
		"*.previewReplicaCount":          sizedBySerin,
		"*.setCanaryScale":               sizedBySerin,
		"*.replicaProgressThreshold":     "Serin waits for the canary's pods to be ready",
		"canaryMetadata.annotations":     "the canary's pods get only labels of their own",
		"previewMetadata.annotations":    "the canary's pods get only labels of their own",
		"*.startingStep":                 "checks run from the first step on",
		"*.measurementRetention":         noAnalysisRuns,
		"*.analysisRunMetadata":          noAnalysisRuns,
		"trafficRouting.managedRoutes":   ownRules,
		"setHeaderRoute.name":            ownRules,
		"setMirrorRoute.name":            ownRules,
		"istio.destinationRule":          "Serin needs no canary subset of yours, so take that one out of the routes",
		"*.useHeaderRoutes":              "a header step applies to every route",
		"*.additionalIngressAnnotations": noHeaderAccess,
		"*.canaryIngressAnnotations":     noHeaderAccess,
		"virtualService.tlsRoutes":       everyRule,
		"virtualService.tcpRoutes":       everyRule,
		"virtualServices.tlsRoutes":      everyRule,
		"virtualServices.tcpRoutes":      everyRule,
		"alb.servicePort":                everyRule,
		"alb.rootService":                everyRule,
		"*.durationSeconds":              "it applies only to sticky sessions",
		"*.disableInProgressLabel":       "Serin does not label routes",
		"*.inProgressLabelKey":           "Serin does not label routes",
		"*.inProgressLabelValue":         "Serin does not label routes",
	},
	Refused: map[string]string{
		"spec.paused":      "Argo releases nothing while it is set, and Serin would: resume the Rollout first",
		"canary.pingPong":  "Serin needs one Service for stable: use stableService and canaryService",
		"steps.experiment": "Serin runs no experiments, but compares the canary with stable by itself: remove the step, or use an analysis step",
		"steps.plugin":     "Serin runs no step plugins: remove the step, or do its work in a Job metric or in CI",
		"trafficRouting.*": otherRouter,
		"plugins.*":        otherRouter,

		"argoproj-labs/gatewayAPI.tcpRoute":          otherRouter,
		"argoproj-labs/gatewayAPI.tlsRoute":          otherRouter,
		"argoproj-labs/gatewayAPI.tcpRoutes":         otherRouter,
		"argoproj-labs/gatewayAPI.tlsRoutes":         otherRouter,
		"argoproj-labs/gatewayAPI.tcpRouteSelector":  otherRouter,
		"argoproj-labs/gatewayAPI.tlsRouteSelector":  otherRouter,
		"argoproj-labs/gatewayAPI.httpRouteSelector": namedRoutes,
		"argoproj-labs/gatewayAPI.grpcRouteSelector": namedRoutes,
	},
}

var templateKeys = convert.Keys{
	Strict: []string{"spec."},
	Listed: map[string]string{
		"metadata.*":                   "a check has no metadata",
		"*.measurementRetention":       noAnalysisRuns,
		"metrics.inconclusiveLimit":    "Serin does not pause for an unclear answer",
		"prometheus.timeout":           "Serin has its own timeout",
		"web.timeoutSeconds":           "Serin waits 5s for an answer",
		"*.insecure":                   "Serin always verifies certificates, and takes a CA as prometheus.ca",
		"job.metadata":                 "Serin names and labels the Job",
		"template.metadata":            "the Job's pod gets only its spec",
		"spec.backoffLimit":            "a Job that fails is not tried again",
		"spec.ttlSecondsAfterFinished": "Serin removes the Job",
	},
	Refused: map[string]string{
		"provider.*":            "Serin has only Prometheus, web and Job checks: ask this source from a Job, or remove the metric",
		"prometheus.rangeQuery": "Serin sends instant queries: use a subquery, as in max_over_time((QUERY)[5m:])",
		"web.headers":           plainGet,
		"web.body":              plainGet,
		"web.jsonBody":          plainGet,
		"web.jsonPath":          plainGet,
	},
}
