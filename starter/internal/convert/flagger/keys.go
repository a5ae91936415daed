package flagger

import "github.com/serin-rollouts/serin/starter/internal/convert"

const (
	otherRouter = "Serin drives Istio, ingress-nginx, Traefik and Gateway API: " +
		"move to one of those, or set provider to kubernetes to test with no router"
	waitsForPods = "Serin waits for the pods to be ready"
)

var canaryKeys = convert.Keys{
	Strict: []string{"spec.analysis.", "spec.canaryAnalysis."},
	Listed: map[string]string{
		"*.status":              "the cluster writes it",
		"metadata.*":            "Serin has no use for it",
		"spec.autoscalerRef":    "Serin finds the HPA that scales the Deployment",
		"spec.revertOnDeletion": "Serin leaves nothing to revert",
		"spec.skipAnalysis":     "Serin runs the steps, unless you run `serin promote`",
		"service.*":             "Serin makes no Service or route for stable, so these belong in your own",

		"*.threshold":             "the first bad result fails the canary, as Serin's `failures` counts only those in a row",
		"*.stepWeightPromotion":   "Serin gives the traffic back at once, when stable is ready",
		"*.primaryReadyThreshold": waitsForPods,
		"*.canaryReadyThreshold":  waitsForPods,
		"*.alerts":                "for notifications, set notify",
		"match.name":              "a header step has no name",
		"webhooks.retries":        "Serin does not call this webhook",
		"webhooks.muteAlert":      "Serin does not call this webhook",
		"webhooks.disableTLS":     "Serin does not call this webhook",
	},
	Refused: map[string]string{
		"spec.suspend":      "Flagger releases nothing while it is set, and Serin would: remove it from the file that you convert",
		"spec.routeRef":     otherRouter,
		"spec.upstreamRef":  otherRouter,
		"*.sessionAffinity": "Serin does not keep a user on one version: remove it if users may see both",
		"match.*":           "Serin matches only a header, so more requests would reach the canary: match one header by its exact value",
	},
}

var templateKeys = convert.Keys{
	Strict: []string{"spec."},
	Listed: map[string]string{
		"*.status":                    "the cluster writes it",
		"metadata.*":                  "a check has no metadata",
		"provider.region":             "Prometheus has no regions",
		"provider.insecureSkipVerify": "Serin always verifies certificates, and takes a CA as prometheus.ca",
	},
}
