package canary_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/spec"
)

func TestConfigMapThatReloaderWatchesIsRefused(t *testing.T) {
	const auto, search = `reloader.stakater.com/auto: "true"`, `reloader.stakater.com/search: "true"`
	for name, c := range map[string]struct {
		deployment, pods, configMap string
		refused                     bool
	}{
		"auto":                {deployment: auto, refused: true},
		"auto on the pods":    {pods: auto, refused: true},
		"auto for ConfigMaps": {deployment: `configmap.reloader.stakater.com/auto: "True"`, refused: true},
		"listed":              {deployment: `configmap.reloader.stakater.com/reload: "other, till"`, refused: true},
		"listed by a pattern": {deployment: `configmap.reloader.stakater.com/reload: "ti.*"`, refused: true},
		"search and match":    {deployment: search, configMap: `reloader.stakater.com/match: "true"`, refused: true},
		"no annotation":       {},
		"search alone":        {deployment: search},
		"another is listed":   {deployment: `configmap.reloader.stakater.com/reload: "til,("`},
		"auto for Secrets":    {deployment: `secret.reloader.stakater.com/auto: "true"`},
		"switched off":        {deployment: `reloader.stakater.com/auto: "false"`, pods: auto},
		"ignored":             {deployment: auto, configMap: `reloader.stakater.com/ignore: "true"`},
		"excluded":            {deployment: auto + `, configmaps.exclude.reloader.stakater.com/reload: "other, till"`},
	} {
		around := shop(t, "{app: shop}")
		around.Stable.Annotations = fixture.Parse[map[string]string](t, "{"+c.deployment+"}")
		around.Stable.Spec.Template.Annotations = fixture.Parse[map[string]string](t, "{"+c.pods+"}")
		around.Configs = []canary.LiveConfig{{
			Wanted: spec.ConfigMap{Name: "till", Data: map[string]string{"GREETING": "welcome"}},
			Live:   fixture.Parse[*corev1.ConfigMap](t, "{metadata: {name: till, annotations: {"+c.configMap+"}}}"),
		}}
		refusal := ""
		if c.refused {
			refusal = "Reloader watches ConfigMap till"
		}

		assertRefusal(t, refusal, plan(t, around, "force: true"), name)
		assert.Empty(t, plan(t, around, "promote: never").Problems, name)
	}
}
