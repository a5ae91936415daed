package input

import (
	"fmt"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/internal/manifest"
)

const hookAnnotation = "helm.sh/hook"

// HookMode says what becomes of Helm's pre-upgrade hooks. It is empty if no choice was made.
type HookMode string

// SkipHooks releases without them.
const SkipHooks HookMode = "skip"

func isHook(document manifest.Document) bool {
	return document.Has("metadata", "annotations", hookAnnotation)
}

// runsAt reads the annotation as Helm does.
func runsAt(document manifest.Document, event string) bool {
	events := strings.Split(document.Text("metadata", "annotations", hookAnnotation), ",")
	return slices.ContainsFunc(events, func(named string) bool { return strings.EqualFold(strings.TrimSpace(named), event) })
}

// HookProblems is empty unless the release would come before a hook that is meant to prepare for it.
func (r *Rollout) HookProblems(mode HookMode) []string {
	if len(r.preUpgrade) == 0 || mode == SkipHooks {
		return nil
	}
	return []string{fmt.Sprintf("Serin runs no pre-upgrade hook, so the new version would be live before Helm runs %s: "+
		"if that is done already, or the new version works without it, give --hooks skip", shortList(r.preUpgrade))}
}
