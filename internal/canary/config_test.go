package canary

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/template"
)

func TestWhichContentAConfigMapHas(t *testing.T) {
	config := func(uid, value string) *corev1.ConfigMap {
		return fixture.Parse[*corev1.ConfigMap](t, `{metadata: {uid: `+uid+`}, data: {level: `+value+`}}`)
	}
	added := Config{New: Digest(config("u1", "debug"))}
	changed := Config{UID: "u1", Old: Digest(config("u1", "info")), New: added.New}
	for name, test := range map[string]struct {
		planned Config
		live    *corev1.ConfigMap
		version template.Version
	}{
		"not yet added":         {added, nil, template.Old},
		"added":                 {added, config("u2", "debug"), template.New},
		"added by someone else": {added, config("u2", "warn"), template.Other},
		"not yet changed":       {changed, config("u1", "info"), template.Old},
		"changed":               {changed, config("u1", "debug"), template.New},
		"deleted":               {changed, nil, template.Other},
		"replaced":              {changed, config("u2", "info"), template.Other},
	} {
		assert.Equal(t, test.version, test.planned.Which(test.live), name)
	}
}

func TestPodCostIsWhatAQuotaCounts(t *testing.T) {
	pod := fixture.Parse[corev1.PodSpec](t, `{
		initContainers: [{resources: {requests: {memory: 1Gi}}}, {restartPolicy: Always, resources: {requests: {cpu: 50m}}}],
		containers: [{resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 300m}}}, {resources: {limits: {cpu: 200m}}}]}`)

	for entry, cost := range map[corev1.ResourceName]string{"pods": "1", "cpu": "350m", "limits.cpu": "500m", "requests.memory": "1Gi"} {
		assert.Equal(t, cost, new(podCost(pod, entry)).String(), entry)
	}
	assert.Empty(t, pod.Containers[1].Resources.Requests, "the template is not changed")
}

func TestSecretsDigestCannotBeComputedFromItsContent(t *testing.T) {
	secret := func(uid string) *corev1.ConfigMap {
		return fixture.Parse[*corev1.ConfigMap](t, `{kind: Secret, metadata: {uid: `+uid+`}, binaryData: {password: aHVudGVyMg==}}`)
	}
	live := secret("u1")

	assert.NotEqual(t, Digest(live), DigestFor(live, live))
	assert.NotEqual(t, DigestFor(secret("u2"), live), DigestFor(live, live))
	assert.Equal(t, DigestFor(live, secret("u2")), DigestFor(live, live), "a copy has the same")
	assert.NotEqual(t, live.UID, Identity(live), "the key is not stored")
}
