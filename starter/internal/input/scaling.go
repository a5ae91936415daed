package input

import (
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// AddTargets gives the request the workloads among the documents. A Rollout names its Deployment, and brings its checks.
func (d Documents) AddTargets(request *spec.ScaleRequest, namespaceFlag string) error {
	var problems manifest.Problems
	for _, document := range d {
		problems = append(problems, checkNamespace(document, namespaceFlag)...)
		target := spec.Workload{APIVersion: document.APIVersion, Kind: document.Kind, Namespace: document.Namespace, Name: document.Name}
		_, builtIn := workload.BuiltIn(document.APIVersion, document.Kind)
		switch {
		case isRollout(document):
			rollout, found := readRollout(document)
			if len(d) > 1 {
				found = append(found, document.Problem("kind", "a Rollout's checks are for its own Deployment: give it alone"))
			}
			problems, request.Judging = append(problems, found...), rollout.Judging
			target.APIVersion, target.Kind = workload.Deployment.APIVersion(), workload.Deployment.Kind
		case builtIn, len(d) == 1:
		case strings.Contains(document.Group(), ".") && !strings.HasSuffix(document.Group(), ".k8s.io"):
			target.IfScalable = true
		default:
			continue
		}
		request.Targets = append(request.Targets, target)
	}
	if len(request.Targets) == 0 {
		problems = append(problems, d.problem("it has nothing that can be scaled: give manifests of workloads, such as Deployments")...)
	}
	return refusal(problems)
}

// HPAs returns the settings of each HorizontalPodAutoscaler among the documents.
func (d Documents) HPAs(namespaceFlag string) (all []spec.HPASettings, _ error) {
	var problems manifest.Problems
	for _, document := range d {
		if document.Kind != "HorizontalPodAutoscaler" {
			continue
		}
		settings, wrong := autoscale.Read(document)
		settings.Target.Namespace = document.Namespace
		all, problems = append(all, settings), slices.Concat(problems, wrong, checkNamespace(document, namespaceFlag))
	}
	if len(all) == 0 {
		problems = d.problem("it has no HorizontalPodAutoscaler: give one, or name a target, as in deployment/shop")
	}
	return all, refusal(problems)
}
