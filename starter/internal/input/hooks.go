package input

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

const hookAnnotation = "helm.sh/hook"

// HookMode says what becomes of Helm's pre-upgrade hooks. It is empty if no choice was made.
type HookMode string

// The modes: run them before the canary, or release without them.
const (
	RunHooks  HookMode = "run"
	SkipHooks HookMode = "skip"
)

func isHook(document manifest.Document) bool {
	return document.Has("metadata", "annotations", hookAnnotation)
}

// runsAt reads the annotation as Helm does.
func runsAt(document manifest.Document, event string) bool {
	events := strings.Split(document.Text("metadata", "annotations", hookAnnotation), ",")
	return slices.ContainsFunc(events, func(named string) bool { return strings.EqualFold(strings.TrimSpace(named), event) })
}

// Hook is an object that Helm creates only for an event.
type Hook struct {
	Other
	weight int
}

func readHook(document manifest.Document, object spec.Object) Hook {
	weight, _ := strconv.Atoi(document.Text("metadata", "annotations", hookAnnotation+"-weight")) // Helm takes any other text for 0
	return Hook{Other{Object: object, JSON: document.JSON()}, weight}
}

func isTest(document manifest.Document) bool {
	return runsAt(document, "test") || runsAt(document, "test-success")
}

// ChooseHooks fails if the release would come before a hook that is meant to prepare for it.
// Otherwise it leaves in PreUpgrade and Tests only what is to run, in Helm's order, and warns of what will not.
func (r *Rollout) ChooseHooks(mode HookMode) (problems []string) {
	var names []string
	for _, hook := range r.PreUpgrade {
		names = append(names, hook.Kind+" "+hook.Name)
	}
	if len(names) > 0 && mode == "" {
		return []string{fmt.Sprintf("the chart has pre-upgrade hooks (%s), and no rollback undoes what they do: give --hooks run to run "+
			"them before the canary, or --hooks skip if that is done already or the new version works without it", shortList(names))}
	}
	notRun := r.otherHooks
	if mode == RunHooks {
		slices.SortStableFunc(r.PreUpgrade, func(a, b Hook) int { return cmp.Or(a.weight-b.weight, strings.Compare(a.Name, b.Name)) })
		for _, document := range r.hookConfigs {
			r.takeConfigMap(document)
		}
	} else {
		notRun, r.PreUpgrade, r.Tests = slices.Concat(names, notRun), nil, nil
	}
	if origin := &r.Request.Origin; len(notRun) > 0 {
		origin.Warnings = append(origin.Warnings, "the canary must work without these hooks, which Serin does not run: "+shortList(notRun))
	}
	return r.problems.Lines()
}

// takeHook passes over a test in silence, as most charts have one.
func (r *Rollout) takeHook(document manifest.Document, object spec.Object) {
	switch {
	case runsAt(document, "pre-upgrade"):
		r.PreUpgrade = append(r.PreUpgrade, readHook(document, object))
		if document.Kind == template.ConfigMap && object.Namespace == "" && r.Request.Template != nil && r.uses(document) {
			r.hookConfigs = append(r.hookConfigs, document)
		}
	case isTest(document):
		r.Tests = append(r.Tests, readHook(document, object))
	default:
		r.otherHooks = append(r.otherHooks, document.String())
	}
}
