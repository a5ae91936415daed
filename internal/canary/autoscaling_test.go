package canary_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/fixture"
)

// metric has a %s for its target, or for its current value.
type metric string

const (
	memory          metric = "{type: Resource, resource: {name: memory, %s}}"
	cpu             metric = "{type: Resource, resource: {name: cpu, %s}}"
	containerMemory metric = "{type: ContainerResource, containerResource: {name: memory, container: shop, %s}}"
	queue           metric = "{type: External, external: {metric: {name: queue}, %s}}"
	hits            metric = "{type: Object, object: {metric: {name: requests}, %s}}"
)

func perPod(name string) metric {
	return metric("{type: Pods, pods: {metric: {name: " + name + "}, %s}}")
}

// scaledOn gives stable an HPA with a target of 100. An empty current value is one that it has not reported.
func scaledOn(t *testing.T, labels string, on metric, field, current string) canary.ClusterState {
	around := withHPA(t, shop(t, labels))
	hpa := &around.HPAs[0]
	hpa.Spec.Metrics = fixture.Parse[[]autoscalingv2.MetricSpec](t, fmt.Sprintf("["+string(on)+"]", "target: {"+field+": 100}"))
	if current != "" {
		status := fmt.Sprintf("["+string(on)+"]", "current: {"+field+": "+current+"}")
		hpa.Status.CurrentMetrics = fixture.Parse[[]autoscalingv2.MetricStatus](t, status)
	}
	return around
}

func TestCanaryThatWouldDriveASharedHPANeedsForce(t *testing.T) {
	for name, c := range map[string]struct {
		on             metric
		field, current string
		refused        bool
	}{
		"memory":                      {memory, "averageValue", "70", true},
		"memory at its target":        {memory, "averageValue", "100", true},
		"memory not yet reported":     {memory, "averageValue", "", true},
		"a container's memory":        {containerMemory, "averageValue", "70", true},
		"an external value":           {queue, "value", "70", true},
		"an object's value":           {hits, "value", "70", true},
		"the pods' heap":              {perPod("jvm_heap_used"), "averageValue", "70", true},
		"the pods' latency":           {perPod("http_request_duration_seconds"), "averageValue", "70", true},
		"memory with room for a twin": {memory, "averageValue", "50", true},
		"an object's value with room": {hits, "value", "50", false},
		"CPU":                         {cpu, "averageValue", "95", false},
		"the pods' requests":          {perPod("http_requests_per_second"), "averageValue", "95", false},
		"an external value per pod":   {queue, "averageValue", "95", false},
	} {
		around, refusal := scaledOn(t, "{app: shop}", c.on, c.field, c.current), ""
		if c.refused {
			refusal = "use --route"
		}
		assertRefusal(t, refusal, plan(t, around, "steps: [{weight: 50}]"), name)
		assert.Empty(t, plan(t, around, "steps: [{weight: 50}], force: true").Problems, name)
	}
}

func TestMemoryHPAIsNoObstacleWhereItCannotGrowStable(t *testing.T) {
	around := scaledOn(t, "{app: shop}", memory, "averageValue", "70")
	assert.Empty(t, plan(t, around, "traffic: {mode: none}").Problems, "other traffic")
	around.HPAs[0].Spec.MaxReplicas = 4
	assert.Empty(t, plan(t, around, "").Problems, "at its maximum")
	assert.Empty(t, plan(t, scaledOn(t, "{app: shop, tier: web}", memory, "averageValue", "70"), "").Problems, "a label to part by")
}
