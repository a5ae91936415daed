package canary

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
)

const longestChange = 150

// Change describes a release that gives a whole template. Only a comparison with stable shows what is new in it.
func (s Stable) Change(configs []Config) string {
	var parts []string
	old := template.Containers(&s.Templates.Old.Spec)
	for _, container := range template.Containers(&s.Templates.New.Spec) {
		runsIt := func(other *corev1.Container) bool {
			return other.Name == container.Name && other.Image == container.Image
		}
		if !slices.ContainsFunc(old, runsIt) && !slices.Contains(parts, container.Image) {
			parts = append(parts, container.Image)
		}
	}
	for _, config := range configs {
		parts = append(parts, "new content of "+config.String())
	}
	if len(parts) == 0 {
		return "a changed template with the same images"
	}
	return words.Line(words.List(parts), longestChange)
}
