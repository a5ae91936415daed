package canary_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/canary"
)

func TestCanaryKeepsTheLabelOfAnIstioSubset(t *testing.T) {
	around := withHPA(t, shop(t, "{app: shop, version: v1}"))
	assert.Equal(t, "v1-canary", plan(t, around, "").Canary.Spec.Template.Labels["version"])

	around.OtherPolicies = []*canary.Policy{policy(t, "DestinationRule.networking.istio.io", "prod", "subsets: [{labels: {version: v1}}]")}

	assert.Equal(t, "v1", plan(t, around, "").Canary.Spec.Template.Labels["version"])
}

func TestCanaryKeepsAMonitorsLabelOrIsKnownToBeUnscraped(t *testing.T) {
	const instance = "app.kubernetes.io/instance"
	around, ofRelease := shop(t, "{app.kubernetes.io/instance: a, app.kubernetes.io/name: shop}"), labels.Set{instance: "a"}
	around.Services[0].Spec.Selector, around.Services[0].Labels = around.Stable.Spec.Template.Labels, ofRelease

	around.Monitors = canary.Monitors{Pods: []labels.Selector{ofRelease.AsSelector()}}
	planned := plan(t, around, "traffic: {mode: none}")
	assert.Equal(t, "a", planned.Canary.Spec.Template.Labels[instance])
	assert.False(t, planned.Unscraped)

	around.Monitors = canary.Monitors{Services: []labels.Selector{ofRelease.AsSelector()}}
	assert.True(t, plan(t, around, "traffic: {mode: none}").Unscraped)
	assert.False(t, plan(t, around, "").Unscraped, "it is behind stable's Service")
}

func TestPlanSaysThatTwoStepsAreTheSameShare(t *testing.T) {
	assert.Contains(t, all(plan(t, shop(t, "{app: shop}"), "").Notes), "the steps of 10 % and 25 % are both really 20 %")
}
