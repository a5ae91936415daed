package canary

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
)

const longestChange = 150

// Change names what is new in a whole template, of which a request cannot tell.
func (s Stable) Change(configs []LiveConfig) string {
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
		parts = append(parts, "new content of ConfigMap "+config.Wanted.Name)
	}
	if len(parts) == 0 {
		return "a changed template with the same images"
	}
	return words.Line(words.List(parts), longestChange)
}
