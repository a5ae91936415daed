package canary

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/spec"
)

// The annotations of Stakater's Reloader. The last two go on a ConfigMap or a Secret.
const (
	reloaderAuto = "reloader.stakater.com/auto"
	// The %s in these three is configmap or secret.
	reloaderAutoKind = "%s.reloader.stakater.com/auto"
	reloaderList     = "%s.reloader.stakater.com/reload"
	reloaderExclude  = "%ss.exclude.reloader.stakater.com/reload"
	reloaderSearch   = "reloader.stakater.com/search"
	reloaderMatch    = "reloader.stakater.com/match"
	reloaderIgnore   = "reloader.stakater.com/ignore"
)

// checkReloader cannot be forced: Reloader answers the promotion by editing the template, which then cannot be told from another release.
func checkReloader(p *planner, live *corev1.ConfigMap) {
	templates, own := p.plan.Stable.Templates, p.Stable.Annotations
	excluded := live.Annotations[reloaderIgnore] == "true" || slices.Contains(commaSeparated(own[reloaderKey(reloaderExclude, live)]),
		live.Name)
	if excluded || p.request.Promote == spec.PromoteNever {
		return
	}
	// Reloader reads the template's annotations only if the Deployment has none of its own, and may see either template.
	sources := []map[string]string{templates.Old.Annotations, templates.New.Annotations}
	for _, key := range []string{reloaderAuto, reloaderKey(reloaderAutoKind, live), reloaderKey(reloaderList, live), reloaderSearch} {
		if _, has := own[key]; has {
			sources = []map[string]string{own}
		}
	}
	if slices.ContainsFunc(sources, func(annotations map[string]string) bool { return reloads(annotations, live) }) {
		names := strings.TrimPrefix(own[reloaderKey(reloaderExclude, live)]+","+live.Name, ",")
		p.refuse("Reloader watches %s, and would change the template of %s in the middle of the promotion: "+
			"give the new content a new name, or leave the restart to Serin with "+
			"`kubectl -n %s annotate --overwrite deployment/%[2]s %[4]s=%[5]s`",
			kindOf(live)+" "+live.Name, p.Stable.Name, p.target.Namespace, reloaderKey(reloaderExclude, live), names)
	}
}

func reloads(annotations map[string]string, config *corev1.ConfigMap) bool {
	isOn := func(key string) bool {
		on, _ := strconv.ParseBool(annotations[key]) // what is no boolean is off
		return on
	}
	listed := slices.ContainsFunc(commaSeparated(annotations[reloaderKey(reloaderList, config)]), func(pattern string) bool {
		matches, _ := regexp.MatchString("^"+pattern+"$", config.Name) // what is no pattern matches nothing
		return matches
	})
	found := annotations[reloaderSearch] == "true" && config.Annotations[reloaderMatch] == "true"
	return isOn(reloaderAuto) || isOn(reloaderKey(reloaderAutoKind, config)) || listed || found
}

func commaSeparated(list string) []string {
	items := strings.Split(list, ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return items
}

func reloaderKey(format string, live *corev1.ConfigMap) string {
	return fmt.Sprintf(format, strings.ToLower(kindOf(live)))
}
