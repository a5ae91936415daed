package canary

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
)

func TestExpiryHoldsNoValueThatMayBeAPassword(t *testing.T) {
	deployment := fixture.Parse[appsv1.Deployment](t, `spec: {template: {spec: {containers: [{
		name: shop, image: "shop:v2", command: [hunter2], args: [hunter2], env: [{name: A, value: hunter2}],
		readinessProbe: {httpGet: {port: 80, httpHeaders: [{name: Authorization, value: hunter2}]}},
		livenessProbe: {exec: {command: [check, hunter2]}}, lifecycle: {preStop: {exec: {command: [leave, hunter2]}}}}]}}}`)

	job := Target{Deployment: "shop", ID: "r1"}.Expiry(&deployment)

	assert.NotContains(t, job.String(), "hunter2")
	assert.Contains(t, job.String(), "shop:v2")
}
