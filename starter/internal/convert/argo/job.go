package argo

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

func (m measurement) convertJob(at convert.Place, source job) {
	if m.count == 0 || m.successes > 1 || m.count-max(m.failureLimit, 0) > 1 {
		m.Refuse(m.at, "Serin runs a Job once, and metric %s must pass more often: set count to 1, and repeat the test inside the Job", m.name)
	}
	text := m.podAsJSON(at, source.Spec.Template.Spec)
	var pod corev1.PodSpec
	if err := json.Unmarshal([]byte(text), &pod); err != nil || len(pod.Containers) == 0 {
		m.Refuse(at, "this Job has no container under spec.template.spec: give its whole spec")
	}
	m.checkCanaryService(at, text)
	callsCanary := m.namesCanaryService(text) || strings.Contains(text, "SERIN_CANARY_")
	if m.when != beforeTraffic && m.isRouted() && !callsCanary {
		m.Refuse(at, "Serin runs this Job before the route sends the canary anything, so it would test only stable: "+
			"have it call the canary's Service, or $(SERIN_CANARY_URL)")
	}
	if m.success+m.failure != "" || m.errorLimit != nil {
		m.Note(m.at, "the conditions and consecutiveErrorLimit of metric %s are left out: only the Job's exit code counts", m.name)
	}
	if m.when == inBackground || m.count > 1 {
		m.Note(m.at, "the Job of metric %s runs once, when the canary is first ready", m.name)
	}
	if source.Spec.ActiveDeadlineSeconds == nil {
		m.Note(at, "the Job fails if it takes over 5m: set its timeout for longer")
	}
	if !m.add(spec.Check{Job: &spec.JobCheck{Pod: &pod, Timeout: convert.Seconds(source.Spec.ActiveDeadlineSeconds)}}) {
		m.Refuse(m.at, "Serin runs a Job once, and the Rollout runs metric %s at several points: keep one", m.name)
	}
}

// podAsJSON fills in the arguments wherever the pod has text.
func (m measurement) podAsJSON(at convert.Place, pod corev1.PodSpec) string {
	data, _ := json.Marshal(pod) // a pod always encodes
	return m.fill(at, string(data), func(name string, bound value) string {
		quoted, _ := json.Marshal(m.Plain(at, m.public(at, name, bound))) // so does a string
		return string(quoted[1 : len(quoted)-1])
	})
}
