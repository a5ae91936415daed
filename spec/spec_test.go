package spec_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/spec"
)

func read(t *testing.T, body string) spec.Request {
	t.Helper()
	return spec.Request{Namespace: "prod", Deployment: "shop", Rollout: fixture.Parse[spec.Rollout](t, "{"+body+"}")}
}

func TestWorkflowInputRejectsAMisspeltField(t *testing.T) {
	var request spec.Request
	assert.ErrorContains(t, json.Unmarshal([]byte(`{"deployment":"shop","promot":"manual"}`), &request), `unknown field "promot"`)
}

func TestDefaultsAreThoseOfTheContract(t *testing.T) {
	data, err := json.Marshal(spec.Request{Deployment: "shop"}.WithDefaults())
	require.NoError(t, err)
	assert.JSONEq(t,
		`{"namespace":"default","deployment":"shop","traffic":{"mode":"pods","drain":"5s"},"promote":"auto","hold":"1m","readyTimeout":"5m",
		"checkMode":"auto","warmup":"30s","evidenceTimeout":"10m",
		"steps":[{"weight":10,"hold":"1m"},{"weight":25,"hold":"1m"},{"weight":50,"hold":"1m"}]}`, string(data))
}

func TestProblems(t *testing.T) {
	assert.Empty(t, read(t, "image: shop:v2").Problems())
	for body, want := range map[string]string{
		"":                                "nothing to release",
		`image: "shop:"`:                  "check for an unset variable",
		`env: {"A=B": c}`:                 "not a name for an environment variable",
		"image: a, traffic: {mode: mesh}": `--traffic "mesh" is not known`,
		"image: a, readyTimeout: 0s":      "give pods some time",
		"image: a, hold: -1s":             "use 0s or more",
		"image: a, steps: [{weight: 0}]":  "from 1 to 100",
		"image: a, steps: [{weight: 60}]": "pods traffic gives at most 50 %",
		"image: a, traffic: {mode: pods, route: shop}":                             "leave out one of the two",
		"image: a, traffic: {route: a/b/c/d}":                                      "is not a route's name",
		"image: a, traffic: {route: shop}, steps: [{header: {name: A, value: b}}]": "add a step with a weight",
		"image: a, steps: [{header: {name: A, value: b}}, {weight: 5}]":            "give --route",
		"image: a, checks: [{}]":                                                   "exactly one of errors, latency",
		"image: a, checks: [{errors: {}, latency: {}}]":                            "exactly one of errors, latency",
		"image: a, checks: [{errors: {max: 0%}}]":                                  "above 0 %",
		"image: a, checks: [{latency: {quantile: 0.9}}]":                           "a quantile needs a max",
		"image: a, checks: [{promql: {query: up, max: 1}}]":                        "give --prometheus URL",
		"image: a, checks: [{http: {path: /a}}, {http: {path: /b}}]":               "two checks are named http",
		"image: a, checks: [{labels: {pods: '=='}}]":                               "not a label selector",
		"image: a, checks: [{job: {}}]":                                            "either an image and its command, or a whole pod",
		"image: a, prometheus: {url: 'prometheus:9090'}":                           "is not a URL",
		"image: a, prometheus: {url: 'http://me:pw@prometheus'}":                   "holds credentials",
		"image: a, prometheus: {url: 'http://p'}, checks: [{promql: {query: up}}]": "could never fail",
		"image: a, metrics: {requests: 'hits{a=1}'}":                               "without labels or braces",
		"image: a, replicas: 0":                                                    "at least 1 pod",
		"image: a, replicas: 2, autoscaling: {maxReplicas: 3}":                     "fixes the canary's size",
		"image: a, steps: [{weight: 5, approval: {timeout: 0s}}]":                  "give people some time",
	} {
		problems := read(t, body).Problems()
		require.Len(t, problems, 1, body)
		assert.Contains(t, problems[0], want)
	}
	assert.Len(t, read(t, "promote: later, steps: [{weight: 200}]").Problems(), 3, "all are reported at once")
}
