package settings

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/spec"
)

func sourcesOf(t *testing.T, texts ...string) (sources Sources) {
	for i, text := range texts {
		rollout, problems := parse("place", text)
		require.Empty(t, problems)
		sources.List = append(sources.List, Source{[]string{"annotation", "ConfigMap"}[i], rollout})
	}
	return sources
}

func TestRequestComesBeforeAnnotationBeforeConfigMap(t *testing.T) {
	sources := sourcesOf(t, "warmup: 1s\r\nchecks: [{errors: {max: 2%}}]\r\nreplicas: 2\r\n",
		`{"warmup": "2s", "promote": "manual", "traffic": {"route": "shop", "drain": "9s"}, "steps": [{"weight": 5, "hold": "1h"}],
		"autoscaling": {"maxReplicas": 3}, "checks": [{"errors": {"max": "3%"}}, {"name": "cart", "http": {"path": "/"}}]}`)

	merged, notes := sources.Below(fixture.Parse[spec.Rollout](t, "{hold: 5s, traffic: {mode: pods}}"))

	assert.Equal(t, fixture.Parse[spec.Rollout](t, `{hold: 5s, traffic: {mode: pods, drain: 9s}, warmup: 1s, replicas: 2, promote: manual,
		steps: [{weight: 5}], checks: [{errors: {max: 2%}}, {name: cart, http: {path: /}}]}`), merged)
	assert.Equal(t, []string{
		"From the annotation: replicas, warmup and check errors", "From the ConfigMap: traffic.drain, steps, promote and check cart",
	}, notes)
}

func TestEverySettingIsTaken(t *testing.T) {
	sources := sourcesOf(t, `{traffic: {mode: route, route: a, routes: [b], drain: 1s}, autoscaling: {maxReplicas: 1}, replicas: 1,
		canary: {name: a}, steps: [{weight: 1}], ramp: auto, bake: 1s, waitForWindow: true, freezes: [{reason: a}], windows: [{to: a}],
		 hold: 1s, readyTimeout: 1s, promote: never,
		checks: [{errors: {}}], checkMode: health,
		metrics: {port: 1}, prometheus: {url: a}, warmup: 1s, evidenceTimeout: 1s, notify: [{url: "http://a"}], force: true}`)
	all := sources.List[0].Rollout
	for _, field := range reflect.VisibleFields(reflect.TypeOf(all)) {
		isSetting := !slices.Contains([]string{"Image", "Images", "Env", "Template", "ConfigMaps", "At"}, field.Name)
		require.NotEqual(t, isSetting, reflect.ValueOf(all).FieldByIndex(field.Index).IsZero(), "give %s a value here", field.Name)
	}

	merged, _ := sources.Below(spec.Rollout{})

	assert.Equal(t, all, merged)
}

func TestWrongSettingsAreRefusedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"hold: 1m\npromot: manual": "place:2: ",
		"hold: 5":                  "not a duration",
		"steps: [":                 "not YAML or JSON",
		"image: shop:v2":           "not what or when",
		"hold: 1m\n---\nhold: 2m":  "one document",
		"notify: [{url: 'https://hooks.slack.com/services/a'}]": "is a secret",
	} {
		_, problems := parse("place", text)
		assert.Contains(t, strings.Join(problems, "\n"), want)
	}
	assert.Zero(t, sourcesOf(t, "# nothing yet\n").List[0].Rollout)
}
